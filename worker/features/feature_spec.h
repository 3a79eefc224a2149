#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/dtype.h"
#include "common/shape.h"

namespace shoal {

enum class Transform { kNone, kStandardize, kLog1p, kScale, kBucketize, kHash, kVocabulary };

// The job file's spelling. fmt prints a Transform with it.
std::string_view format_as(Transform transform);
// Throws InputError, listing the transforms.
Transform parse_transform(std::string_view name);

// A column's share of a cross: its id, or with `boundaries` its number's bucket.
struct CrossPart {
  std::string column;
  std::optional<std::vector<double>> boundaries;
};
using Cross = std::vector<CrossPart>;

// One entry of [data.inputs], key for key.
struct FeatureSpec {
  // May hold ranges. Empty, with no crosses: the column named like the input.
  std::vector<std::string> columns;
  std::vector<Cross> crosses;  // Each gives one more id, after those of the columns.
  Transform transform = Transform::kNone;
  std::optional<double> missing;
  std::optional<std::pair<double, double>> clip;  // Either end may be infinite.
  std::optional<std::string> name_space;          // The key `namespace`.
  std::optional<std::string> split;
  std::optional<int64_t> length;
  std::optional<double> factor;
  std::optional<std::vector<double>> boundaries;
  std::optional<int64_t> buckets;
  std::optional<int64_t> first_index;  // Of libsvm's features: 0 or 1. Fitting sets it.
};

// By the name of the model's input.
using FeatureSpecs = std::map<std::string, FeatureSpec>;

// Throws InputError, starting "data.inputs.INPUT: ", for an option that is out of range or that
// the transform does not take.
void check_feature_spec(std::string_view input, const FeatureSpec& spec);

// Replaces each name like "I{1..13}" by those it stands for; "{01..12}" keeps the zeros. Throws
// InputError for a range that runs backwards or gives over a million names.
std::vector<std::string> expand_ranges(const std::vector<std::string>& names);

// What the model expects of one input.
struct ModelInput {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;                        // After the batch dimension; -1 is symbolic.
  std::optional<int64_t> table_rows;  // Of the smallest static table that it feeds.
};

enum class LabelKind {
  kNone,
  kBinary,  // float32 [rows, width], each from 0 to 1.
  kClass,   // int64 [rows], each below `classes`.
  kReal,    // float32 [rows, width].
  kWeight,  // float32 [rows, 1], none negative: how much each row counts.
};

// What the loss expects of the labels.
struct LabelType {
  LabelKind kind = LabelKind::kNone;
  int64_t width = 1;
  int64_t classes = 0;
};

}  // namespace shoal
