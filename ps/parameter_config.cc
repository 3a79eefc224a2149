#include "ps/parameter_config.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"

namespace shoal::ps {
namespace {

constexpr int64_t kMaxRowWidth = int64_t{1} << 20;
// What `max_bytes` sets aside for each row's share of the index, and of the candidates.
constexpr int64_t kIndexBytesPerRow = 40;
constexpr int64_t kCandidateBytesPerRow = 16;

bool is_valid(const RowInit& init) {
  for (const double number : {init.mean, init.std, init.low, init.high, init.value}) {
    if (!(std::abs(number) < 1e30)) return false;
  }
  return init.std >= 0 && init.low <= init.high;
}

void validate_table_options(const ParameterConfig& config) {
  const NamedTableOptions named = named_options(config.table);
  try {
    make_table_options(named);
  } catch (const InputError& error) {
    throw InputError("'{}': {}", config.name, error.what());
  }
  for (const auto& [name, value] : named) {
    if (name == "storage" ? !config.is_table() : config.kind != ParameterKind::kDynamicTable) {
      throw InputError("'{}' cannot have '{}': it is not a {}table", config.name, name,
                       name == "storage" ? "" : "dynamic ");
    }
  }
  const std::optional<int64_t> limit = row_limit(config);
  if (!limit && config.table.evict != Eviction::kNone) {
    throw InputError("table '{}' needs 'max_rows' or 'max_bytes' to know when to evict",
                     config.name);
  }
  if (limit == 0) {
    throw InputError("'max_bytes' of table '{}' is {}, which is too little for one row",
                     config.name, config.table.max_bytes);
  }
}

void validate_lod(const ParameterConfig& config) {
  const Lod& lod = config.lod;
  if (!lod.empty() && (config.shape.empty() || config.kind == ParameterKind::kDynamicTable)) {
    throw InputError("'{}' cannot have LoD levels: it has no numbered rows", config.name);
  }
  for (size_t level = lod.size(); level-- > 0;) {
    const std::vector<int64_t>& offsets = lod[level];
    const int64_t end = level + 1 < lod.size() ? std::ssize(lod[level + 1]) - 1 : config.shape[0];
    if (offsets.empty() || offsets.front() != 0 || offsets.back() != end ||
        !std::ranges::is_sorted(offsets)) {
      throw InputError("LoD level {} of '{}' must be offsets that rise from 0 to {}", level,
                       config.name, end);
    }
  }
}

}  // namespace

void validate(const ParameterConfig& config) {
  if (config.name.empty()) throw InputError("a parameter needs a name");
  element_count(config.shape);
  if (const RateSchedule& schedule = config.optimizer.schedule;
      config.optimizer.kind == OptimizerKind::kFtrl &&
      schedule != RateSchedule{.start_step = schedule.start_step}) {
    throw InputError("'{}' cannot have a schedule: ftrl would shrink its weights with the rate",
                     config.name);
  }
  if (config.is_table() &&
      (config.shape.empty() || config.row_width() < 1 || config.row_width() > kMaxRowWidth)) {
    throw InputError("table '{}' has shape {}, but needs rows of 1 to {} elements", config.name,
                     to_string(config.shape), kMaxRowWidth);
  }
  if (!is_valid(config.init)) {
    throw InputError("the init of '{}' needs finite numbers, std >= 0 and low <= high",
                     config.name);
  }
  validate_table_options(config);
  validate_lod(config);
  if (!config.padding_row || config.kind == ParameterKind::kDynamicTable) return;
  if (!config.is_table()) {
    throw InputError("'{}' cannot have a padding row: it is not a table", config.name);
  }
  if (*config.padding_row < 0 || *config.padding_row >= config.shape[0]) {
    throw InputError("table '{}' has {} rows, so row {} cannot be its padding", config.name,
                     config.shape[0], *config.padding_row);
  }
}

std::optional<int64_t> padding_key(const ParameterConfig& config) {
  if (config.kind == ParameterKind::kDynamicTable && config.pads_key_zero) {
    return config.padding_row.value_or(0);
  }
  return config.padding_row;
}

int64_t record_bytes(const ParameterConfig& config) {
  const int64_t width = config.row_width();
  const int64_t weight_words =
      config.table.storage == RowStorage::kFloat32 ? width : (width + 1) / 2;
  const int64_t slot_words =
      std::ssize(slot_names(config.optimizer)) * slot_width(config.optimizer, width);
  return (weight_words + slot_words) * int64_t{sizeof(float)};
}

std::optional<int64_t> row_limit(const ParameterConfig& config) {
  const TableOptions& options = config.table;
  if (options.max_rows == 0 && options.max_bytes == 0) return std::nullopt;
  const int64_t rows = options.max_rows > 0 ? options.max_rows : INT64_MAX;
  if (options.max_bytes == 0) return rows;
  const int64_t row_bytes = record_bytes(config) + kIndexBytesPerRow +
                            (options.admit_after > 1 ? kCandidateBytesPerRow : 0);
  return std::min(rows, options.max_bytes / row_bytes);
}

}  // namespace shoal::ps
