#pragma once

#include "trainer/model/training_model.h"
#include "worker/features/recipe.h"

namespace shoal {

// The files of a run folder. docs/formats.md describes them.
struct RunFiles {
  Path folder;

  Path model() const { return folder / "model.onnx"; }
  Path metrics() const { return folder / "metrics.jsonl"; }
  Path checkpoints() const { return folder / "checkpoints"; }
  Path graph() const { return folder / "graph.onnx"; }
  Path data_cache() const { return folder / "data-index"; }
};

// Writes what turns any of the run's checkpoints into a model: `file` in inference form with its
// recipe, and with the servers' tensors as inputs. Throws IoError.
void write_run_graph(const RunFiles& run, const Graph& file, const TrainingModel& model,
                     const Recipe& recipe);

// Whether `write_run_graph` has written to the folder.
bool has_run_graph(const RunFiles& run);

// A model file, or for a run folder the model of its latest checkpoint. Weights are read when
// needed. Throws InputError.
Graph load_model(const Path& path);

// The recipe that a trained model carries. Throws InputError for a damaged one.
std::optional<Recipe> stored_recipe(const Graph& graph);

}  // namespace shoal
