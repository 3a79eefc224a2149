#pragma once

#include <nlohmann/json.hpp>

#include "common/optimizer/config.h"

namespace shoal::testing {

// The optimizer of a case in torch_steps.json.
inline OptimizerConfig config_of(const nlohmann::json& run) {
  OptimizerOptions options;
  for (const auto& [name, value] : run["options"].items()) {
    options[name] = value.is_boolean() ? OptimizerOption(value.get<bool>())
                    : value.is_array() ? OptimizerOption(value.get<std::vector<double>>())
                                       : OptimizerOption(value.get<double>());
  }
  OptimizerConfig config = make_optimizer(run["name"].get<std::string>(), options);
  if (const auto schedule = run.value("schedule", nlohmann::json()); !schedule.is_null()) {
    config.schedule = {schedule["decay"],      schedule["warmup_steps"], schedule["total_steps"],
                       schedule["end_factor"], schedule["step_size"],    schedule["gamma"]};
  }
  return config;
}

}  // namespace shoal::testing
