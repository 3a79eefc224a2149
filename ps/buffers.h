#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/half.h"
#include "ps/parameter_config.h"

namespace shoal::ps {

// A parameter's buffers by number: the value, then the optimizer's slots from 1. Those are also its
// planes, which are what a checkpoint holds.
inline constexpr int kValueBuffer = 0;
// The summed and scaled gradient of the last update.
inline constexpr int kGradientBuffer = -1;
// The momentum of SGD or RMSprop with `momentum = 0`: zeros, which cannot be set.
inline constexpr int kIdleMomentumBuffer = -2;

// "value", "gradient" and the slots.
std::vector<std::string_view> buffer_names(const ParameterConfig& config);

// Also knows "momentum" for `momentum_buffer` and `exp_avg`. Throws NotFoundError.
int find_buffer(const ParameterConfig& config, std::string_view name);

int plane_count(const ParameterConfig& config);

// Of a table's weights. None for float32.
std::optional<HalfFormat> half_format_of(RowStorage storage);

// Floats in a table's row of the buffer, or 1 for a dense tensor. Throws NotFoundError for a number
// that is not a buffer's.
int64_t buffer_width(const ParameterConfig& config, int buffer);

}  // namespace shoal::ps
