#pragma once

#include "launch/init/column_profile.h"
#include "worker/features/feature_spec.h"

namespace shoal::init {

// What a new model does with an input.
enum class Role { kNumbers, kBuckets, kIds, kIdList, kListWeights };

// One entry of [data.inputs]. The names in `spec.columns` are literal, not ranges.
struct InputPlan {
  std::string name;
  FeatureSpec spec;
  std::string comment;
  // The rest is for a model that is yet to be made.
  Role role = Role::kNumbers;
  Shape row_shape;
  std::string weights;  // Of a list of ids: the input that has a factor for each, if any.
  // If not empty, the model itself standardizes the numbers with these.
  std::vector<float> centers;
  std::vector<float> spreads;
};

// The inputs of a new model for these columns. Throws InputError if none of them is of use.
std::vector<InputPlan> plan_inputs(const std::vector<ColumnProfile>& columns, int64_t rows);

// How the numbers of an array or a list come to be about 1 in size.
FeatureSpec vector_spec(const ColumnProfile& column);

}  // namespace shoal::init
