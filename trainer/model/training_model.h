#pragma once

#include "trainer/model/losses.h"
#include "trainer/model/parameters.h"

namespace shoal {

// The job's model file, cut down to the outputs that the losses read. Throws InputError.
Graph select_trained_outputs(const Graph& file, const TrainConfig& config);

// One Gather from a table.
struct Lookup {
  int parameter;          // The table's place in `TrainingModel::parameters`.
  std::string positions;  // The input that stands in for its ids.
};

// A model arranged for training. A step's graphs read, for a table, only the batch's distinct rows
// (under the table's name) and each id's position among them. Immutable; any thread may use it.
struct TrainingModel {
  // `file` is the whole model, and `inputs` those of the trained outputs, with all dimensions
  // known. Throws InputError for a model that the job cannot train.
  TrainingModel(const Graph& file, const std::vector<ModelInput>& inputs, const Job& job);

  BatchProbe probe;
  Objective objective;
  std::vector<ParameterPlan> tensors;     // All of the file's.
  std::vector<ParameterPlan> parameters;  // Those that change.
  // The first so many are on the servers. The workers keep the others.
  size_t server_parameters = 0;
  std::vector<ps::ParameterConfig> configs;
  std::vector<Lookup> lookups;
  Graph ids;  // Its outputs are the ids of each lookup.
  Graph training;
  Graph evaluation;
};

}  // namespace shoal
