#include "worker/features/recipe.h"

#include <fmt/ranges.h>

#include <set>

#include "worker/features/crosses.h"
#include "worker/features/transform.h"
#include "worker/features/vocabulary.h"

namespace shoal {
namespace {

void check_input_takes(const FeatureSpec& spec, const ModelInput& input) {
  const auto require = [&](bool holds, std::string_view kind) {
    if (holds) return;
    throw InputError("data.inputs.{}: {} needs {} input, but the model's is {}", input.name,
                     spec.transform, kind, input.dtype);
  };
  switch (spec.transform) {
    case Transform::kNone:
      break;
    case Transform::kStandardize:
    case Transform::kLog1p:
    case Transform::kScale:
      require(is_floating(input.dtype) || is_half(input.dtype), "a floating-point");
      break;
    case Transform::kHash:
      require(input.dtype == DType::kInt64, "an int64");
      break;
    case Transform::kVocabulary:
      require(input.dtype == DType::kInt64 || input.dtype == DType::kInt32, "an int64 or int32");
      if (input.table_rows.value_or(0) <= Vocabulary::kFirstWordRow) {
        throw InputError(
            "data.inputs.{}: vocabulary needs an input that picks rows of a table "
            "with 3 rows or more",
            input.name);
      }
      break;
    case Transform::kBucketize: {
      const int64_t buckets = spec.buckets ? *spec.buckets : std::ssize(*spec.boundaries) + 1;
      if (buckets > input.table_rows.value_or(buckets)) {
        throw InputError("data.inputs.{}: there are {} buckets, but its table has {} rows",
                         input.name, buckets, *input.table_rows);
      }
    }
  }
}

Feature plan_feature(const ModelInput& input, const FeatureSpec& given) {
  check_feature_spec(input.name, given);
  check_input_takes(given, input);
  Feature feature{input, given};
  FeatureSpec& spec = feature.spec;
  spec.columns = expand_ranges(given.columns);
  for (const Cross& cross : spec.crosses) {
    if (std::ranges::count(spec.columns, name_of(cross)) > 0) {
      throw InputError("data.inputs.{}: it has '{}' twice", input.name, name_of(cross));
    }
    spec.columns.push_back(name_of(cross));
  }
  if (spec.columns.empty()) spec.columns = {input.name};
  if (spec.split && !spec.length) {
    if (std::ranges::count(input.shape, -1) > 0) {
      throw InputError("data.inputs.{}: `split` needs `length`, as the model does not fix it",
                       input.name);
    }
    spec.length = std::max<int64_t>(element_count(input.shape) / std::ssize(spec.columns), 1);
  }
  return feature;
}

}  // namespace

std::vector<std::string> Feature::raw_columns() const {
  std::vector<std::string> columns = spec.columns;
  columns.resize(columns.size() - spec.crosses.size());
  for (const Cross& cross : spec.crosses) {
    std::ranges::transform(cross, std::back_inserter(columns), &CrossPart::column);
  }
  return columns;
}

Recipe::Recipe(std::vector<Feature> features, std::vector<LabelSpec> labels,
               std::vector<std::string> names)
    : features_(std::move(features)), labels_(std::move(labels)), names_(std::move(names)) {}

Recipe Recipe::plan(const std::vector<ModelInput>& inputs, const FeatureSpecs& specs,
                    std::vector<LabelSpec> labels, const std::vector<std::string>& names) {
  std::vector<std::string_view> input_names;
  input_names.reserve(inputs.size());
  for (const ModelInput& input : inputs) input_names.push_back(input.name);
  for (const auto& [name, spec] : specs) {
    if (std::ranges::count(input_names, name) == 0) {
      throw InputError("data.inputs.{}: the model has no such input; it has {}", name,
                       fmt::join(input_names, ", "));
    }
  }
  for (LabelSpec& label : labels) {
    label.columns = expand_ranges(label.columns);
    if (label.columns.empty()) throw InputError("a label has no column");
  }

  std::vector<Feature> features;
  features.reserve(inputs.size());
  for (const ModelInput& input : inputs) {
    const auto spec = specs.find(input.name);
    features.push_back(plan_feature(input, spec == specs.end() ? FeatureSpec{} : spec->second));
  }
  return {std::move(features), std::move(labels), expand_ranges(names)};
}

const Feature& Recipe::feature(std::string_view input) const {
  for (const Feature& feature : features_) {
    if (feature.input.name == input) return feature;
  }
  throw InputError("the feature recipe has no input '{}'", input);
}

std::vector<std::string> Recipe::columns() const {
  std::vector<std::string> columns;
  std::set<std::string> seen;
  for (const Feature& feature : features_) {
    for (const std::string& column : feature.raw_columns()) {
      if (seen.insert(column).second) columns.push_back(column);
    }
  }
  return columns;
}

std::vector<std::string> Recipe::label_columns() const {
  std::vector<std::string> columns;
  for (const LabelSpec& label : labels_) {
    columns.insert(columns.end(), label.columns.begin(), label.columns.end());
  }
  return columns;
}

Recipe Recipe::restricted_to(const std::vector<std::string>& inputs) const {
  std::vector<Feature> features;
  features.reserve(inputs.size());
  for (const std::string& input : inputs) features.push_back(feature(input));
  return {std::move(features), labels_, names_};
}

NamedTensors Recipe::apply(const Columns& columns) const {
  NamedTensors inputs;
  for (const Feature& feature : features_) {
    const std::vector<Cross>& crosses = feature.spec.crosses;
    inputs.emplace(feature.input.name, crosses.empty()
                                           ? make_input(feature, columns)
                                           : make_input(feature, with_crosses(crosses, columns)));
  }
  return inputs;
}

std::vector<Tensor> Recipe::read_labels(const Columns& columns) const {
  std::vector<Tensor> labels;
  labels.reserve(labels_.size());
  for (const LabelSpec& label : labels_) labels.push_back(make_labels(label, columns));
  return labels;
}

}  // namespace shoal
