#pragma once

#include <set>
#include <string>

#include "common/log.h"
#include "worker/features/recipe.h"

namespace shoal::data {

// Finds signs that a label's `positive` is misspelled, in the job or in the data, and weights
// that are all 0. For one thread.
class LabelWatch {
 public:
  explicit LabelWatch(LabelSpec label) : label_(std::move(label)) {}

  // `labels` are those made of `columns`.
  void observe(const Columns& columns, const Tensor& labels, bool eval);

  // These two take the files' names for their messages. The first throws InputError.
  void require_positives(std::string_view train_files) const;
  void warn_unless_eval_positives(std::string_view eval_files, const Log& log) const;
  // A second spelling of the positive label would otherwise be learned as its opposite.
  void warn_of_several_negatives(const Log& log) const;

 private:
  LabelSpec label_;
  bool positive_in_train_ = false;
  bool positive_in_eval_ = false;
  std::string first_label_;
  std::set<std::string> negatives_;
};

}  // namespace shoal::data
