#pragma once

#include "trainer/model/training_model.h"
#include "trainer/step/schedule.h"
#include "worker/features/recipe.h"
#include "worker/import/model.h"

namespace shoal {

// The files of a run folder. docs/formats.md describes them.
struct RunFiles {
  Path folder;

  Path model() const { return folder / "model.onnx"; }
  Path metrics() const { return folder / "metrics.jsonl"; }
  Path report() const { return folder / "report.html"; }
  // What the report is made from, beside the metrics.
  Path history() const { return folder / "history"; }
  Path tensorboard() const { return folder / "tensorboard"; }
  Path checkpoints() const { return folder / "checkpoints"; }
  // What a running job needs in order to outlive its processes. It goes when the job ends.
  Path live() const { return folder / ".live"; }
  Path model_digest() const { return live() / "model.digest"; }
  // Each process's part of a trace, until the job ends.
  Path timelines() const { return folder / ".timelines"; }
  Path graph() const { return folder / "graph.onnx"; }
  // A copy of the Paddle Lite files that the run began from, if it did.
  Path lite_source() const { return folder / "source-nb"; }
  Path data_cache() const { return folder / "data-index"; }
  // The index of the files that a following job is at, after its first ones.
  Path arrivals_cache() const { return folder / "data-index.latest"; }
  // Holds the checkpoint that a warm-started run begins from, and the next file.
  Path warm_start() const { return folder / "warm-start"; }
  // The frozen tensors and the recipe that a warm-started run uses in place of the job's.
  Path kept_tensors() const { return warm_start() / "kept.safetensors"; }
};

// The run whose `checkpoints` folder holds `checkpoint`, if any.
std::optional<RunFiles> run_of_checkpoint(const Path& checkpoint);

// Writes what turns any of the run's checkpoints into a model: `file` in inference form with its
// recipe, and with the servers' tensors as inputs. Throws IoError.
void write_run_graph(const RunFiles& run, const Graph& file, const TrainingModel& model,
                     const Recipe& recipe);

// Whether `write_run_graph` has written to the folder.
bool has_run_graph(const RunFiles& run);

// Whether it is a file or a framework's folder, and so neither a run nor a checkpoint.
bool is_in_model_format(const Path& path);

// A model in any format, a checkpoint in a run folder, for a run folder its chosen checkpoint, or
// for a folder of numbered versions the highest. Weights are read when needed. Throws InputError.
Graph load_model(const Path& path, const ImportOptions& options = {});
// A model in any format, or a safetensors file as a graph without nodes. Throws InputError.
Graph load_weights(const Path& file);

// The recipe that a trained model carries. Throws InputError for a damaged one.
std::optional<Recipe> stored_recipe(const Graph& graph);
void store_recipe(Graph& graph, const Recipe& recipe);

// The trainer's part of a checkpoint. It has the recipe so that a copy of the checkpoint alone is
// enough for a warm start.
std::string trainer_state(const Progress& progress, const Recipe& recipe);
// Throws InputError, naming `checkpoint`, for a damaged one.
std::optional<Recipe> recipe_in_state(std::string_view state, const Path& checkpoint);

}  // namespace shoal
