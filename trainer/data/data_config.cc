#include "trainer/data/data_config.h"

#include "common/error.h"

namespace shoal {

void check_data_config(const DataConfig& config) {
  if (config.train.empty()) throw InputError("data.train is missing: name a file, glob or folder");
  if (config.holdout && !config.eval.empty()) {
    throw InputError("data.eval and data.holdout are both set; choose one");
  }
  if (config.holdout && !(*config.holdout >= 0.000001 && *config.holdout <= 0.999999)) {
    throw InputError("data.holdout must be a share between 0 and 1, such as 0.1, but is {}",
                     *config.holdout);
  }
  try {
    expand_ranges(config.names);
  } catch (const InputError& error) {
    throw InputError("data.names: {}", error.what());
  }
  for (const auto& [input, spec] : config.inputs) check_feature_spec(input, spec);
}

}  // namespace shoal
