#include <cmath>

#include "worker/features/field.h"
#include "worker/features/text.h"
#include "worker/features/transform.h"

namespace shoal {
namespace {

// Reads the labels of one column.
class LabelReader {
 public:
  LabelReader(const LabelSpec& label, const Field& field) : label_(label), field_(field) {
    if (!field.column.is_text()) {
      as_doubles_ = field.column.numbers().cast(DType::kFloat64);
      numbers_ = as_doubles_.values<double>();
    }
    if (label.positive) positive_number_ = number_in(*label.positive);
  }

  double read(int64_t index) const {
    std::optional<double> number;
    if (field_.column.is_text()) {
      const std::string_view text = trimmed(field_.column.text()[index]);
      if (label_.positive && text == trimmed(*label_.positive)) return 1;
      // Among words, "None" is a class rather than a gap.
      if (!label_.positive || text != "None") number = number_in(text);
    } else {
      number = numbers_[index];
    }
    if (number && std::isnan(*number)) field_.fail(index, "the label is missing");
    if (label_.positive) return number && number == positive_number_ ? 1 : 0;
    if (!number || !in_range(*number)) refuse(index, number.has_value());
    return *number;
  }

 private:
  std::optional<double> number_in(std::string_view text) const {
    const std::optional<double> number = parse_number(text);
    if (number || label_.type.kind != LabelKind::kBinary) return number;
    return parse_boolean(text);
  }

  bool in_range(double value) const {
    if (label_.type.kind == LabelKind::kBinary) return value >= 0 && value <= 1;
    if (label_.type.kind == LabelKind::kReal) return std::isfinite(static_cast<float>(value));
    return value >= 0 && value < static_cast<double>(label_.type.classes) &&
           value == std::floor(value);
  }

  [[noreturn]] void refuse(int64_t index, bool is_number) const {
    std::string expected = "a finite number";
    if (label_.type.kind == LabelKind::kBinary) {
      expected = "a number from 0 to 1; if one value marks the positive rows, set data.positive";
    } else if (label_.type.kind == LabelKind::kClass) {
      expected = fmt::format("a class from 0 to {}{}", label_.type.classes - 1,
                             is_number ? "" : "; replace the classes' names by their numbers");
    }
    field_.fail(index, fmt::format("the label {} is not {}",
                                   in_quotes(field_.column.cell_text(index)), expected));
  }

  const LabelSpec& label_;
  const Field& field_;
  Tensor as_doubles_;
  std::span<const double> numbers_;
  std::optional<double> positive_number_;
};

}  // namespace

Tensor make_labels(const LabelSpec& label, const Columns& columns) {
  if (label.type.kind == LabelKind::kNone) return {};
  const std::vector<Field> fields = find_fields(label.columns, columns);
  const bool classes = label.type.kind == LabelKind::kClass;
  const int64_t width = classes ? 1 : label.type.width;
  if (total_width(fields) != width) {
    throw InputError("the label '{}' has width {}, but the loss needs {}{}", label.columns[0],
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
