#include "ps/store/request_checks.h"

#include "ps/errors.h"

namespace shoal::ps {
namespace {

void check_bags(const ParameterConfig& config, const Selection& selection) {
  if (selection.offsets.size() == 0 && selection.weights.size() == 0) return;
  if (!config.is_table() || selection.buffer != kValueBuffer) {
    throw ShapeError("only the value of a table can be pooled, and this is not that of '{}'",
                     config.name);
  }
  const std::span<const int64_t> offsets = selection.offsets.as<int64_t>();
  const int64_t keys = std::ssize(selection.keys.as<int64_t>());
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != keys ||
      !std::ranges::is_sorted(offsets)) {
    throw ShapeError("the bags of '{}' need offsets that rise from 0 to its {} keys", config.name,
                     keys);
  }
  const int64_t weights = std::ssize(selection.weights.as<float>());
  if (weights != 0 && weights != keys) {
    throw ShapeError("got {} weights for {} keys of '{}'", weights, keys, config.name);
  }
}

}  // namespace

void check_selection(const Layout& layout, const ShardSet& held, const Selection& selection) {
  const ParameterConfig& config = layout.config(selection.parameter);
  buffer_width(config, selection.buffer);
  if (selection.keys.size() % sizeof(int64_t) != 0 ||
      selection.offsets.size() % sizeof(int64_t) != 0 ||
      selection.weights.size() % sizeof(float) != 0) {
    throw ShapeError("the keys, offsets or weights of '{}' end within an element", config.name);
  }
  const std::span<const int64_t> keys = selection.keys.as<int64_t>();
  layout.check_keys(selection.parameter, keys);
  check_bags(config, selection);
  if (held.all()) return;
  const Placement& placement = layout.placement(selection.parameter);
  for (const int64_t key : keys) {
    if (!held[placement.shard_of(key)]) {
      throw ShapeError("key {} of '{}' is on another server", key, config.name);
    }
  }
}

size_t selected_rows(const Selection& selection) {
  const size_t offsets = selection.offsets.as<int64_t>().size();
  return offsets > 0 ? offsets - 1 : selection.keys.as<int64_t>().size();
}

void check_value_count(const ParameterConfig& config, size_t actual, size_t expected) {
  if (actual != expected) {
    throw ShapeError("got {} values for '{}' instead of {}", actual, config.name, expected);
  }
}

}  // namespace shoal::ps
