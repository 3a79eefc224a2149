#include "ps/parameter_config.h"

#include <cmath>

#include "common/error.h"

namespace shoal::ps {
namespace {

constexpr int64_t kMaxRowWidth = int64_t{1} << 20;

bool is_valid(const RowInit& init) {
  for (const double number : {init.mean, init.std, init.low, init.high, init.value}) {
    if (!(std::abs(number) < 1e30)) return false;
  }
  return init.std >= 0 && init.low <= init.high;
}

}  // namespace

void validate(const ParameterConfig& config) {
  if (config.name.empty()) throw InputError("a parameter needs a name");
  element_count(config.shape);
  if (config.is_table() &&
      (config.shape.empty() || config.row_width() < 1 || config.row_width() > kMaxRowWidth)) {
    throw InputError("table '{}' has shape {}, but needs rows of 1 to {} elements", config.name,
                     to_string(config.shape), kMaxRowWidth);
  }
  if (!is_valid(config.init)) {
    throw InputError("the init of '{}' needs finite numbers, std >= 0 and low <= high",
                     config.name);
  }
  if (!config.padding_row) return;
  if (config.kind != ParameterKind::kStaticTable) {
    throw InputError("'{}' cannot have a padding row: it is not a static table", config.name);
  }
  if (*config.padding_row < 0 || *config.padding_row >= config.shape[0]) {
    throw InputError("table '{}' has {} rows, so row {} cannot be its padding", config.name,
                     config.shape[0], *config.padding_row);
  }
}

}  // namespace shoal::ps
