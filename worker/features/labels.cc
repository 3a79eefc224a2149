#include <fmt/ranges.h>

#include <cmath>
#include <unordered_map>

#include "worker/features/field.h"
#include "worker/features/text.h"
#include "worker/features/transform.h"

namespace shoal {
namespace {

// Past this, different integers are one double, so such labels are told apart by their text.
bool is_exact_label(double number) { return std::abs(number) < 0x1p53; }

// Reads the labels of one column.
class LabelReader {
 public:
  LabelReader(const LabelSpec& label, const Field& field) : label_(label), field_(field) {
    if (!field.column.is_text()) {
      as_doubles_ = field.column.numbers().cast(DType::kFloat64);
      numbers_ = as_doubles_.values<double>();
    }
    if (label.positive) positive_number_ = number_in(*label.positive);
    for (int64_t i = 0; i < std::ssize(label.classes); ++i) {
      class_of_name_.emplace(trimmed(label.classes[i]), i);
      const std::optional<double> number = parse_number(label.classes[i]);
      if (number && is_exact_label(*number)) class_of_number_.emplace(*number, i);
    }
  }

  double read(int64_t index) const {
    if (!label_.classes.empty()) return static_cast<double>(named_class(index));
    std::optional<double> number;
    if (field_.column.is_text()) {
      const std::string_view text = trimmed(field_.column.text()[index]);
      if (label_.positive && text == trimmed(*label_.positive)) return 1;
      // Among words, "None" is a class rather than a gap.
      if (!label_.positive || text != "None") number = number_in(text);
    } else {
      number = numbers_[index];
    }
    if (number && std::isnan(*number)) field_.fail(index, fmt::format("the {} is missing", noun()));
    if (label_.positive && number && !is_exact_label(*number)) {
      return field_.column.cell_text(index) == trimmed(*label_.positive) ? 1 : 0;
    }
    if (label_.positive) return number && number == positive_number_ ? 1 : 0;
    if (!number || !in_range(*number)) refuse(index, number.has_value());
    return *number;
  }

 private:
  std::string_view noun() const {
    return label_.type.kind == LabelKind::kWeight ? "weight" : "label";
  }

  // As with `positive`, 1.0 is the class "1".
  int64_t named_class(int64_t index) const {
    const std::string text = field_.column.cell_text(index);
    const auto by_name = class_of_name_.find(trimmed(text));
    if (by_name != class_of_name_.end()) return by_name->second;
    const auto by_number = class_of_number_.find(parse_number(text).value_or(NAN));
    if (by_number != class_of_number_.end()) return by_number->second;
    if (trimmed(text).empty()) field_.fail(index, "the label is missing");
    field_.fail(index, fmt::format("the label {} is not among the classes {:.200}", in_quotes(text),
                                   fmt::to_string(fmt::join(label_.classes, ", "))));
  }

  std::optional<double> number_in(std::string_view text) const {
    const std::optional<double> number = parse_number(text);
    if (number) return number;
    return parse_boolean(text);
  }

  bool in_range(double value) const {
    if (label_.type.kind == LabelKind::kBinary) return value >= 0 && value <= 1;
    if (label_.type.kind == LabelKind::kWeight && value < 0) return false;
    if (label_.type.kind != LabelKind::kClass) return std::isfinite(static_cast<float>(value));
    return value >= 0 && value < static_cast<double>(label_.type.classes) &&
           value == std::floor(value);
  }

  [[noreturn]] void refuse(int64_t index, bool is_number) const {
    std::string expected = "a finite number";
    if (label_.type.kind == LabelKind::kBinary) {
      expected = "a number from 0 to 1; if one value marks the positive rows, set data.positive";
    } else if (label_.type.kind == LabelKind::kClass) {
      expected = fmt::format("a class from 0 to {}{}", label_.type.classes - 1,
                             is_number ? "" : "; list the classes' names in data.classes");
    } else if (label_.type.kind == LabelKind::kWeight) {
      expected = "a finite number of 0 or more";
    }
    field_.fail(index, fmt::format("the {} {} is not {}", noun(),
                                   in_quotes(field_.column.cell_text(index)), expected));
  }

  const LabelSpec& label_;
  const Field& field_;
  Tensor as_doubles_;
  std::span<const double> numbers_;
  std::optional<double> positive_number_;
  std::unordered_map<std::string_view, int64_t> class_of_name_;
  std::unordered_map<double, int64_t> class_of_number_;
};

}  // namespace

Tensor make_labels(const LabelSpec& label, const Columns& columns) {
  const std::vector<Field> fields = find_fields(label.columns, columns);
  const bool classes = label.type.kind == LabelKind::kClass;
  const int64_t width = classes ? 1 : label.type.width;
  if (total_width(fields) != width) {
    throw InputError("the {} '{}' has width {}, but the loss needs {}{}",
                     label.type.kind == LabelKind::kWeight ? "weight" : "label", label.columns[0],
                     total_width(fields), width, classes ? ", the class's number" : "");
  }
  const int64_t rows = fields[0].column.rows();
  const Tensor labels(DType::kFloat64, classes ? Shape{rows} : Shape{rows, width});
  const std::span<double> out = labels.values<double>();
  for (const Field& field : fields) {
    const LabelReader reader(label, field);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < field.width; ++i) {
        out[row * width + field.offset + i] = reader.read(row * field.width + i);
      }
    }
  }
  return labels.cast(classes ? DType::kInt64 : DType::kFloat32);
}

}  // namespace shoal
