#include "worker/features/transform.h"

#include <cmath>
#include <limits>

#include "worker/features/field.h"
#include "worker/features/keys.h"
#include "worker/features/vocabulary.h"

namespace shoal {
namespace {

template <typename To, typename From>
bool fits(From value) {
  if constexpr (std::is_floating_point_v<To>) {
    return std::isfinite(static_cast<To>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value == 0 || value == 1;
  } else {
    // Only integers and bucket numbers reach an integer input.
    return std::in_range<To>(static_cast<int64_t>(value));
  }
}

template <typename From>
void store(const Feature& feature, const Field& field, const std::vector<From>& values,
           const Tensor& out) {
  const int64_t rows = field.column.rows();
  const int64_t stride = out.size() / rows;
  visit_dtype(out.dtype(), [&]<typename To>(To) {
    To* const first = out.values<To>().data() + field.offset;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < field.width; ++i) {
        const From value = values[row * field.width + i];
        if (!fits<To>(value)) [[unlikely]] {
          field.fail(field.cell_at(row, i), fmt::format("{} does not fit the {} input '{}'", value,
                                                        out.dtype(), feature.input.name));
        }
        first[row * stride + i] = static_cast<To>(value);
      }
    }
  });
}

std::vector<int64_t> transformed_ids(const Feature& feature, const Field& field) {
  std::vector<int64_t> ids(field.column.rows() * field.width, kPaddingKey);
  const KeyHasher hasher(feature.namespace_of(field.name));
  for_each_id(field, [&](int64_t row, int64_t place, std::string_view id) {
    ids[row * field.width + place] = hasher(id);
  });
  if (feature.vocabulary) feature.vocabulary->replace_by_rows(ids);
  return ids;
}

std::vector<double> transformed_numbers(const Feature& feature, const Field& field) {
  const FeatureSpec& spec = feature.spec;
  FieldValues<double> numbers = read_numbers(feature, field);
  // Calls `change(value, statistic, cell)`, leaving padding alone.
  const auto update = [&](auto&& change) {
    const int64_t first = field.offset / spec.length.value_or(1);
    for (int64_t row = 0; row < field.column.rows(); ++row) {
      for (int64_t i = 0; i < numbers.count(field, row); ++i) {
        double& value = numbers.values[row * field.width + i];
        value = change(value, spec.length ? first : first + i, field.cell_at(row, i));
      }
    }
  };
  if (spec.transform == Transform::kLog1p) {
    update([&](double value, int64_t, int64_t cell) {
      if (value <= -1) {
        field.fail(cell, fmt::format("log1p of {} is undefined; train with `clip = [0, inf]` in "
                                     "data.inputs.{}",
                                     value, feature.input.name));
      }
      return std::log1p(value);
    });
  } else if (spec.transform == Transform::kBucketize) {
    update([&](double value, int64_t statistic, int64_t) {
      const auto& bounds = spec.boundaries ? *spec.boundaries : feature.quantiles[statistic];
      return static_cast<double>(std::ranges::upper_bound(bounds, value) - bounds.begin());
    });
  } else if (spec.factor) {
    update([factor = *spec.factor](double value, int64_t, int64_t) { return value * factor; });
  } else if (spec.transform != Transform::kNone) {
    update([&](double value, int64_t statistic, int64_t) {
      if (std::isnan(value)) return 0.0;
      return (value - feature.centers[statistic]) / feature.spreads[statistic];
    });
  }
  return std::move(numbers.values);
}

template <typename T>
bool all_finite(const Tensor& tensor) {
  bool finite = true;
  for (const T value : tensor.values<T>()) finite &= std::isfinite(value);
  return finite;
}

// The fast path for an array that is already what the model wants, but perhaps for its type.
std::optional<Tensor> passed_through(const Feature& feature, const std::vector<Field>& fields) {
  const FeatureSpec& spec = feature.spec;
  const Column& column = fields[0].column;
  if (fields.size() > 1 || column.is_text() || column.is_list()) return std::nullopt;
  if (spec.transform != Transform::kNone || spec.clip) return std::nullopt;
  const DType from = column.numbers().dtype();
  const DType to = feature.input.dtype;
  const bool widens = to == DType::kInt64 && !is_floating(from) && size_of(from) < 8;
  if (!is_floating(to) && from != to && !widens) return std::nullopt;
  Tensor values = column.numbers().cast(to);
  if (is_floating(from) &&
      !(to == DType::kFloat32 ? all_finite<float>(values) : all_finite<double>(values))) {
    return std::nullopt;
  }
  return values;
}

void require_fitted(const Feature& feature, int64_t width) {
  const FeatureSpec& spec = feature.spec;
  if (!needs_fitting(spec)) return;
  const int64_t count = width / spec.length.value_or(1);
  bool fitted = std::ssize(feature.centers) == count && std::ssize(feature.spreads) == count;
  if (spec.buckets) fitted = std::ssize(feature.quantiles) == count;
  if (spec.transform == Transform::kVocabulary) fitted = feature.vocabulary != nullptr;
  if (!fitted) {
    throw InputError("the recipe has no fitted {} for the {} values of input '{}'", spec.transform,
                     width, feature.input.name);
  }
}

}  // namespace

bool needs_fitting(const FeatureSpec& spec) {
  return spec.transform == Transform::kStandardize || spec.transform == Transform::kVocabulary ||
         (spec.transform == Transform::kScale && !spec.factor) || spec.buckets.has_value();
}

Tensor make_input(const Feature& feature, const Columns& columns) {
  if (is_half(feature.input.dtype)) {
    Feature wide = feature;
    wide.input.dtype = DType::kFloat32;
    Tensor values = make_input(wide, columns).cast(feature.input.dtype);
    if (!all_finite<float>(values.cast(DType::kFloat32))) {
      throw InputError("a value does not fit the {} input '{}'", values.dtype(), wide.input.name);
    }
    return values;
  }
  const FeatureSpec& spec = feature.spec;
  const std::vector<Field> fields = find_fields(feature, columns);
  Shape shape = filled_shape(feature, fields);
  shape.insert(shape.begin(), fields[0].column.rows());
  if (const auto values = passed_through(feature, fields)) return values->reshaped(shape);

  require_fitted(feature, total_width(fields));
  Tensor out(feature.input.dtype, shape);
  if (out.size() == 0) return out;
  for (const Field& field : fields) {
    if (spec.transform == Transform::kHash || spec.transform == Transform::kVocabulary) {
      store(feature, field, transformed_ids(feature, field), out);
    } else if (spec.transform == Transform::kNone && !is_floating(out.dtype())) {
      store(feature, field, read_integers(feature, field).values, out);
    } else {
      store(feature, field, transformed_numbers(feature, field), out);
    }
  }
  return out;
}

}  // namespace shoal
