#include "ps/buffers.h"

#include <fmt/ranges.h>

#include "ps/errors.h"

namespace shoal::ps {
namespace {

bool has_idle_momentum(const OptimizerConfig& optimizer) {
  return (optimizer.kind == OptimizerKind::kSgd || optimizer.kind == OptimizerKind::kRmsprop) &&
         optimizer.momentum == 0;
}

}  // namespace

std::vector<std::string_view> buffer_names(const ParameterConfig& config) {
  std::vector<std::string_view> names = slot_names(config.optimizer);
  names.insert(names.begin(), {"value", "gradient"});
  return names;
}

int find_buffer(const ParameterConfig& config, std::string_view name) {
  if (name == "value") return kValueBuffer;
  if (name == "gradient") return kGradientBuffer;
  int buffer = 1;
  for (const std::string_view slot : slot_names(config.optimizer)) {
    const bool is_momentum = slot == "momentum_buffer" || slot == "exp_avg";
    if (name == slot || (name == "momentum" && is_momentum)) return buffer;
    ++buffer;
  }
  if (name == "momentum" && has_idle_momentum(config.optimizer)) return kIdleMomentumBuffer;
  throw NotFoundError("'{}' has no buffer '{}'; with {} it has {}", config.name, name,
                      config.optimizer.kind, fmt::join(buffer_names(config), ", "));
}

int plane_count(const ParameterConfig& config) {
  return 1 + static_cast<int>(slot_names(config.optimizer).size());
}

std::optional<HalfFormat> half_format_of(RowStorage storage) {
  if (storage == RowStorage::kFloat32) return std::nullopt;
  return storage == RowStorage::kFloat16 ? HalfFormat::kFloat16 : HalfFormat::kBfloat16;
}

int64_t buffer_width(const ParameterConfig& config, int buffer) {
  const int lowest = has_idle_momentum(config.optimizer) ? kIdleMomentumBuffer : kGradientBuffer;
  if (buffer < lowest || buffer >= plane_count(config)) {
    throw NotFoundError("'{}' has no buffer number {}", config.name, buffer);
  }
  if (!config.is_table()) return 1;
  return buffer > kValueBuffer ? slot_width(config.optimizer, config.row_width())
                               : config.row_width();
}

}  // namespace shoal::ps
