#include "launch/init/odd_labels.h"

#include "worker/features/text.h"

namespace shoal::init {
namespace {

constexpr int64_t kManyLabels = 20;

// To a thousandth, since a spreadsheet saves its cells rounded.
bool is_total(const LargestLabel& label) {
  constexpr int64_t kFewestRows = 10;
  const double size = std::abs(label.value);
  return label.count >= kFewestRows && size > 3 * label.next_size &&
         std::abs(label.sum - 2 * label.value) < 1e-3 * size;
}

void warn_of_lone_classes(const LabelTally& labels, const Log& log) {
  if (labels.numbers.count + labels.words < kManyLabels * std::ssize(labels.counts)) return;
  std::vector<std::string> lone;
  for (const auto& [text, count] : labels.counts) {
    if (count == 1) lone.push_back(text);
  }
  if (lone.empty()) return;
  log.warn(
      "column {} has the class {} in one row only, at {}{}; if that is no label, delete the row",
      some_of(labels.columns, 1), in_quotes(lone[0]),
      labels.describe_row(labels.first_rows.at(lone[0])),
      lone.size() > 1 ? ", and likewise " + some_of({lone.begin() + 1, lone.end()}) : "");
}

void warn_of_an_extreme(const LabelTally& labels, const LargestLabel& label, const Log& log) {
  const double size = std::abs(label.value);
  if (label.count < kManyLabels || size <= 10 * label.next_size) return;
  log.warn(
      "{}: the label {} in column {} is over 10 times any other in size (the next is {:.7g}), and "
      "can outweigh them all; if it is a mistake, delete the row",
      labels.describe_row(label.row), label.value, in_quotes(label.column), label.next_size);
}

}  // namespace

void refuse_totals(const LabelTally& labels) {
  const auto total = std::ranges::find_if(labels.largest_by_file, is_total);
  if (total == labels.largest_by_file.end()) return;
  throw InputError(
      "{}: the label {} in column {} is the sum of all the others, so this is a row of totals and "
      "not data; delete the row",
      labels.describe_row(total->row), total->value, in_quotes(total->column));
}

void warn_of_odd_labels(const LabelTally& labels, const Target& target, const Log& log) {
  if (target.task == Task::kRegression) {
    for (const LargestLabel& label : labels.largest) warn_of_an_extreme(labels, label, log);
  } else if (target.task == Task::kClasses ||
             (target.task == Task::kBinary && labels.counts.size() == 2)) {
    warn_of_lone_classes(labels, log);
  }
}

}  // namespace shoal::init
