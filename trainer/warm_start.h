#pragma once

#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/run_files.h"
#include "trainer/warm_source.h"

namespace shoal {

// Turns another model's weights into files of the run's own, so that workers start from them as
// from any checkpoint, and the source is not needed again. All of this throws InputError or
// IoError.
class WarmStart {
 public:
  // Matches tensors by name, and reads no weights yet. The job must have a warm start. It and
  // `model` must outlive this.
  WarmStart(const Job& job, const Graph& file, const TrainingModel& model);

  // Also logs what was loaded, what starts fresh and what was not used.
  void write(const RunFiles& run, const Dataset& dataset, const Log& log) const;
  // Only logs that.
  void report(const Log& log) const;

 private:
  const WarmSource::Weights* match(const std::string& name) const;
  // Of the parameter in the source's checkpoint, if it is of the same kind.
  const ps::ParameterConfig* saved_config(const ps::ParameterConfig& config) const;
  bool keeps_slots(const ps::ParameterConfig& config) const;
  void supply(int id, const ps::Placement& placement, const ps::ShardVisitor& write) const;
  void write_checkpoint(const RunFiles& run, const Dataset& dataset) const;

  const FeatureSpecs& typed_inputs_;
  const TrainingModel& model_;
  WarmSource source_;
  std::vector<const ParameterPlan*> loaded_;
  std::vector<const ParameterPlan*> fresh_;
};

// Throws InputError if training in `run` would change or remove `source`.
void require_apart(const Path& source, const RunFiles& run);

// Gives frozen tensors the values that a warm start found for them, if there was one.
void apply_kept_tensors(const RunFiles& run, Graph& graph);
// The same for the recipe in the run's data cache.
void apply_kept_recipe(const RunFiles& run);

// The checkpoint that a warm start wrote, if it is still there.
std::optional<Path> warm_checkpoint(const RunFiles& run);
// Removes it, for a run that has a later one.
void drop_warm_checkpoint(const RunFiles& run);
// Removes all that a warm start left, for a run that begins again.
void forget_warm_start(const RunFiles& run);

}  // namespace shoal
