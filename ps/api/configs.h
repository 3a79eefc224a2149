#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "ps/client/options.h"
#include "ps/status.h"
#include "shoal/options.h"
#include "shoal/status.h"

// Between the public options and the internal ones. Wrong ones throw InputError.
namespace shoal::api {

std::chrono::milliseconds checked_timeout(v1::Seconds timeout);

ps::ClientOptions internal_options(const std::string& address, const v1::ClientOptions& options,
                                   std::function<void()> on_wait);

// Of a dense parameter, a static table and a dynamic table.
ps::ParameterConfig make_config(const std::string& name, const v1::Dims& dims,
                                const v1::ParameterOptions& options);
ps::ParameterConfig make_config(const std::string& name, const v1::Dims& dims,
                                const v1::TableOptions& options);
ps::ParameterConfig make_dynamic_config(const std::string& name, int64_t dim,
                                        const v1::TableOptions& options);

v1::ParameterConfig describe(const ps::ParameterConfig& config);
v1::Status describe(const ps::ClusterStatus& status);

}  // namespace shoal::api
