#pragma once

#include <optional>

#include "common/log.h"
#include "launch/init/sample.h"

namespace shoal::init {

enum class Task { kBinary, kClasses, kRegression, kOwnLoss };

// What the model is to predict.
struct Target {
  Task task = Task::kBinary;
  std::string loss;  // As train.loss.
  std::optional<std::string> positive;
  std::vector<std::string> classes;  // Empty where the labels are the classes' numbers.
  int64_t outputs = 1;
  // Where an untrained model should be: the labels' mean and deviation, or the base rate's logit.
  double center = 0;
  double spread = 1;
  std::optional<double> loss_weight;
  std::string reason;  // For the user, on one line.
};

struct TargetChoices {
  std::optional<std::string> positive;
  std::string loss;  // Empty: by the labels.
};

// Throws InputError for labels that nothing can be learned from, or that the choices do not fit.
Target choose_target(const LabelTally& labels, const TargetChoices& choices, const Log& log);

// For a model that multiplies its output by `target.spread`: a factor for the loss, if without one
// the gradients would overflow or vanish. Throws InputError if no factor is enough.
std::optional<double> loss_weight_for(const Target& target, const LabelTally& labels);

// If the model `may_grow`, makes room for classes that only the eval rows have. Throws InputError
// for labels there that the job would refuse or misread.
void admit_eval_labels(Target& target, const LabelTally& train, const LabelTally& eval,
                       bool may_grow);

}  // namespace shoal::init
