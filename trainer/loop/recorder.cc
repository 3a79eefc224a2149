#include "trainer/loop/recorder.h"

namespace shoal {
namespace {

bool grows(const ParameterPlan& plan) { return plan.role == TensorRole::kDynamicTable; }

reporting::Subject subject_of(const WorkerState& state) {
  reporting::Subject subject{.train_rows = state.dataset.train_rows(),
                             .eval_rows = state.dataset.eval_rows(),
                             .bad_rows = state.dataset.bad_rows(),
                             .follows = state.job.data.follow};
  for (size_t i = 0; i < state.model.parameters.size(); ++i) {
    const ParameterPlan& plan = state.model.parameters[i];
    const ps::ParameterConfig& config = state.model.configs[i];
    if (plan.is_table()) subject.tables.push_back({config.name, config.row_width(), grows(plan)});
    if (plan.role == TensorRole::kDense) subject.dense_values += element_count(config.shape);
  }
  return subject;
}

// One that was made only because the job ended there has no place in a longer run.
bool keeps_evaluation(const WorkerState& state) {
  return !state.options.term.is_first || state.is_at_evaluation();
}

}  // namespace

Recorder::Files::Files(const WorkerState& state, reporting::StepLog::Surveyor surveyor)
    : metrics(state.run, state.progress.step, keeps_evaluation(state), state.options.log),
      steps(state.run.history(), subject_of(state), state.progress.step, std::move(surveyor),
            state.options.log) {}

Recorder::Recorder(WorkerState& state, Sources sources)
    : state_(state),
      sources_(std::move(sources)),
      updates_(state.start.early_slices),
      samples_(state.progress.samples + state.start.early_rows),
      step_of_last_line_(state.progress.step) {
  if (!state.is_chief()) return;
  files_ = std::make_unique<Files>(state, [this] { return survey(); });
}

int64_t Recorder::steps_applied() const {
  return state_.start.progress.step + updates_ / state_.updates_per_step();
}

void Recorder::add(const ps::StepOutcome& outcome, const ps::Traffic& traffic) {
  if (!initial_bytes_) initial_bytes_ = traffic.tensor_bytes_sent;
  if (files_ && updates_ + outcome.updates == state_.start.early_slices) {
    files_->steps.start();
    files_->metrics.start_clock();
  }
  if (outcome.updates == 0) return;
  updates_ += outcome.updates;
  if (outcome.non_finite && files_) skip_or_fail(*outcome.non_finite);
  state_.progress.skipped_steps += outcome.skipped;
  state_.progress.dropped_rows += outcome.dropped_rows;
  if (!files_) return;

  samples_ += outcome.rows + outcome.dropped_rows;
  max_staleness_ = outcome.max_staleness;
  traffic_ = traffic;
  const int64_t rows_with_loss = outcome.rows - outcome.skipped_rows;
  files_->metrics.add_steps(outcome.rows, rows_with_loss, outcome.loss_sum);
  if (state_.options.on_step && rows_with_loss > 0) {
    state_.options.on_step({steps_applied(), state_.schedule.total_steps(), outcome.rows,
                            outcome.loss_sum / static_cast<double>(rows_with_loss)});
  }
  const int64_t every = state_.job.output.log_every;
  if (steps_applied() / every > step_of_last_line_ / every) write_line();
  files_->steps.add_steps(steps_applied(), samples_, outcome.rows, rows_with_loss,
                          outcome.loss_sum);
}

void Recorder::add(const Evaluation& evaluation, MetricsFile::Clock::duration took) {
  if (!files_) return;
  files_->metrics.write_evaluation(evaluation, took);
  files_->steps.leave_out(took);
  if (evaluation.is_best || !state_.job.train.early_stopping) files_->steps.set_final(evaluation);
  if (state_.options.on_evaluation) state_.options.on_evaluation(evaluation);
}

void Recorder::close() {
  if (!files_) return;
  if (steps_applied() > step_of_last_line_) write_line();
  files_->steps.close();
  const Progress& progress = state_.progress;
  if (progress.skipped_steps > 0) {
    state_.options.log.warn("{} skipped: {} of {}",
                            state_.updates_per_step() > 1 ? "slices" : "steps",
                            progress.skipped_steps, progress.step * state_.updates_per_step());
  }
  if (state_.job.train.consistency.backup_workers > 0) {
    state_.options.log.info("rows dropped because their worker was late: {} of {}",
                            progress.dropped_rows, progress.samples);
  }
}

// Outside lockstep an outcome covers any number of steps, so the step is not exact.
void Recorder::skip_or_fail(const ps::NonFinite& cause) const {
  const std::string what = fmt::format(
      "{} is not finite {} step {}{}",
      cause.tensor.empty() ? "the loss" : fmt::format("the gradient of '{}'", cause.tensor),
      state_.job.train.consistency.is_lockstep() ? "at" : "near", steps_applied(),
      cause.worker < 0 ? "" : fmt::format(" on worker {}", cause.worker));
  if (!state_.job.train.skip_non_finite) {
    throw Error(
        "{}. The step was not applied. Lower the learning rate, check the inputs, or set "
        "train.on_non_finite = \"skip\"",
        what);
  }
  if (state_.progress.skipped_steps == 0) {
    state_.options.log.warn("{}; such steps are left out and counted", what);
  }
}

void Recorder::write_line() {
  const Progress& progress = state_.progress;
  const ps::Consistency& consistency = state_.job.train.consistency;
  MetricsFile::Counts counts = {{"bytes_sent", traffic_.tensor_bytes_sent - *initial_bytes_},
                                {"bytes_received", traffic_.tensor_bytes_received}};
  counts.merge(sources_.more_counts());
  if (progress.skipped_steps > 0) counts["skipped_steps"] = progress.skipped_steps;
  if (consistency.backup_workers > 0) counts["dropped_rows"] = progress.dropped_rows;
  if (consistency.staleness > 0) counts["max_staleness"] = max_staleness_;
  step_of_last_line_ = steps_applied();
  files_->metrics.write_train(step_of_last_line_, samples_, counts);
}

reporting::Survey Recorder::survey() {
  const std::vector<ParameterPlan>& plans = state_.model.parameters;
  if (table_sizes_.empty() ? std::ranges::any_of(plans, &ParameterPlan::is_table)
                           : std::ranges::any_of(plans, grows)) {
    for (const auto& [info, rows, bytes] : sources_.parameters()) {
      if (info.config.is_table()) table_sizes_[info.config.name] = {rows, bytes};
    }
  }
  return {.times = sources_.step_times(), .tables = table_sizes_};
}

}  // namespace shoal
