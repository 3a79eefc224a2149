#include "trainer/data/label_watch.h"

#include <algorithm>

#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr size_t kNegativesShown = 5;

}  // namespace

void LabelWatch::observe(const Columns& columns, const Tensor& labels, bool eval) {
  if (label_.type.kind == LabelKind::kWeight && !eval && !positive_in_train_) {
    positive_in_train_ =
        std::ranges::any_of(labels.values<float>(), [](float it) { return it > 0; });
  }
  if (!label_.positive) return;
  const std::span<const float> values = labels.values<float>();
  const Column& column = columns.at(label_.columns[0]);
  (eval ? positive_in_eval_ : positive_in_train_) |= std::ranges::count(values, 1.0f) > 0;
  if (first_label_.empty()) first_label_ = column.cell_text(0);
  if (label_.columns.size() > 1) return;
  for (int64_t i = 0; i < std::ssize(values) && negatives_.size() < kNegativesShown; ++i) {
    if (values[i] == 0) negatives_.insert(column.cell_text(i));
  }
}

void LabelWatch::require_positives(std::string_view train_files) const {
  if (label_.type.kind == LabelKind::kWeight && !positive_in_train_) {
    throw InputError("every weight in column '{}' of {} is 0", label_.columns[0], train_files);
  }
  if (!label_.positive || positive_in_train_) return;
  throw InputError(
      "data.positive = \"{}\" never occurs in column '{}' of {}, whose first label is \"{}\"",
      *label_.positive, label_.columns[0], train_files, first_label_);
}

void LabelWatch::warn_unless_eval_positives(std::string_view eval_files, const Log& log) const {
  if (!label_.positive || positive_in_eval_) return;
  log.warn(
      "data.positive = \"{}\" never occurs in column '{}' of {}, so every eval row counts as "
      "negative",
      *label_.positive, label_.columns[0], eval_files);
}

void LabelWatch::warn_of_several_negatives(const Log& log) const {
  if (!label_.positive || negatives_.size() < 2) return;
  std::string list;
  for (const std::string& text : negatives_) list += (list.empty() ? "" : ", ") + in_quotes(text);
  log.warn(
      "column '{}' has more than two labels, and all but data.positive = \"{}\" count as "
      "negative: {}{}",
      label_.columns[0], *label_.positive, list,
      negatives_.size() >= kNegativesShown ? " and perhaps more" : "");
}

}  // namespace shoal::data
