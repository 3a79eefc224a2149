#include "trainer/loop/evaluator.h"

#include "trainer/metrics/scoreboard.h"

namespace shoal {
namespace {

// Each has one group.
BatchPipeline::Source evaluation_slices(const WorkerState& state) {
  return [&state, left = state.own_part({0, state.dataset.eval_rows()}),
          reader = std::make_shared<BatchReader>(
              state.dataset)]() mutable -> std::optional<PreparedSlice> {
    if (left.size() == 0) return std::nullopt;
    const RowRange rows = left.take(state.group_rows());
    return PreparedSlice{.groups = {{reader->read_eval(rows.begin, rows.end)}}};
  };
}

}  // namespace

Evaluator::Evaluator(const WorkerState& state, ps::Client& client, KeptParameters kept)
    : state_(state),
      client_(client),
      runner_(state.model, state.dataset, StepRunner::Mode::kEvaluation, state.options.context,
              std::move(kept)) {}

Evaluation Evaluator::run() {
  const TrainingModel& model = state_.model;
  Scoreboard own(model.objective.losses);
  BatchPipeline slices(model, state_.dataset, evaluation_slices(state_));
  for (bool has_dense = false; const auto slice = slices.next(); has_dense = true) {
    const PreparedBatch& group = slice->groups[0];
    const std::vector<ps::Read> reads = runner_.reads(group, !has_dense);
    if (!reads.empty()) client_.pull(state_.progress.step, reads, ps::ReadMode::kReadOnly);
    const double loss_sum = runner_.run(group, {.batch_rows = state_.job.train.step_rows()});
    own.add(group.batch.rows(), loss_sum, runner_.scores(), group.batch.labels);
  }
  Scoreboard all(model.objective.losses);
  for (const std::string& part : client_.all_gather(own.serialize())) all.merge(part);
  return all.result(state_.progress.step);
}

}  // namespace shoal
