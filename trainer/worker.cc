#include "common/random.h"
#include "ps/checkpoint/folder.h"
#include "ps/client/client.h"
#include "trainer/metrics/metrics_file.h"
#include "trainer/metrics/scoreboard.h"
#include "trainer/setup.h"
#include "trainer/step/slice_runner.h"
#include "trainer/train.h"

namespace shoal {
namespace {

bool is_due(int64_t step, std::optional<int64_t> every) { return every && step % *every == 0; }

// One worker's step loop. All workers take the same turns, because each sees every step's outcome.
class Worker {
 public:
  Worker(const Job& job, const WorkerOptions& options)
      : job_(job),
        options_(options),
        run_{job.output.dir},
        dataset_(Dataset::open(run_.data_cache())),
        model_(read_job_model(job), fitted_inputs(dataset_.recipe()), job),
        start_(find_starting_point(run_, model_, dataset_)),
        progress_(start_.progress),
        schedule_(job.train, dataset_.train_rows(), progress_),
        runner_(model_, dataset_, options.context),
        client_({options.coordinator_address, options.rank, job.cluster.timeout}) {
    if (is_chief()) metrics_.emplace(run_.metrics(), progress_.step);
  }

  TrainingEnd train() {
    BatchPipeline slices(model_, dataset_, training_slices());
    join();
    for (;;) {
      // The pull rides right behind the last push, so a step costs one round trip.
      const std::optional<PreparedSlice> slice = slices.next();
      const ps::StepOutcome outcome =
          client_.pull(progress_.step, slice ? runner_.reads(*slice) : std::vector<ps::Read>{});
      const bool is_last = !slice || outcome.stop;
      if (progress_.step > start_.progress.step) {
        close_step(outcome, is_last);
      } else if (metrics_) {
        metrics_->start_clock();
      }
      if (!slice || (!outcome.stop && is_evaluation_due())) evaluate();
      if (is_last) {
        if (progress_.skipped_steps > 0 && is_chief()) {
          options_.log.warn("steps skipped: {} of {}", progress_.skipped_steps, progress_.step);
        }
        client_.leave();
        return slice ? TrainingEnd::kStopped : TrainingEnd::kFinished;
      }
      push(*slice);
      schedule_.advance(progress_);
    }
  }

 private:
  bool is_chief() const { return options_.rank == 0; }
  RowRange own_part(RowRange rows) const {
    return rows.part(options_.rank, job_.cluster.workers, job_.train.group_size.value_or(1));
  }
  int64_t group_rows() const {
    const int64_t workers = job_.cluster.workers;
    return job_.train.group_size.value_or((job_.train.batch_size + workers - 1) / workers);
  }

  void join() {
    std::vector<ps::ParameterConfig> configs = model_.configs;
    for (size_t id = 0; id < configs.size(); ++id) {
      RateSchedule& rates = configs[id].optimizer.schedule = job_.train.schedule;
      rates.total_steps = schedule_.total_steps();
      rates.start_step = start_.optimizer_steps[id] - (progress_.step - progress_.skipped_steps);
    }
    if (!is_chief()) return client_.attach(std::move(configs));
    if (start_.checkpoint) {
      client_.restore(std::move(configs), *start_.checkpoint);
      return;
    }
    std::vector<TensorSourcePtr> initial;
    initial.reserve(model_.parameters.size());
    for (const ParameterPlan& plan : model_.parameters) initial.push_back(plan.data);
    client_.create(std::move(configs), initial);
  }

  BatchPipeline::Source training_slices() const {
    return [this, ahead = progress_, reader = std::make_shared<BatchReader>(dataset_)]() mutable
               -> std::optional<std::vector<Batch>> {
      if (ahead.step == schedule_.total_steps()) return std::nullopt;
      std::vector<Batch> groups;
      for (RowRange left = own_part(schedule_.next_batch(ahead)); left.size() > 0;) {
        const RowRange rows = left.take(group_rows());
        groups.push_back(reader->read_train(ahead.epoch, rows.begin, rows.end));
      }
      schedule_.advance(ahead);
      return groups;
    };
  }

  // Each has one group.
  BatchPipeline::Source evaluation_slices() const {
    return [this, left = own_part({0, dataset_.eval_rows()}),
            reader = std::make_shared<BatchReader>(
                dataset_)]() mutable -> std::optional<std::vector<Batch>> {
      if (left.size() == 0) return std::nullopt;
      const RowRange rows = left.take(group_rows());
      return std::vector{reader->read_eval(rows.begin, rows.end)};
    };
  }

  void push(const PreparedSlice& slice) {
    const RowRange batch = schedule_.next_batch(progress_);
    const RowRange own = own_part(batch);
    const double loss_sum = runner_.run(slice, {own.begin - batch.begin, batch.size(),
                                                random_bits(job_.train.seed, progress_.step)});
    const bool stop = options_.stop_requested != nullptr && *options_.stop_requested;
    client_.push(progress_.step, runner_.gradients(slice), {own.size(), loss_sum, stop});
  }

  void close_step(const ps::StepOutcome& outcome, bool is_last) {
    const int64_t step = progress_.step;
    if (outcome.non_finite) skip_or_fail(*outcome.non_finite);
    if (!is_chief()) return;
    metrics_->add_step(outcome.rows,
                       outcome.committed() ? std::optional(outcome.loss_sum) : std::nullopt);
    if (options_.on_step && outcome.committed()) {
      options_.on_step({step, schedule_.total_steps(), outcome.rows,
                        outcome.loss_sum / static_cast<double>(outcome.rows)});
    }
    if (is_last || is_due(step, job_.output.log_every)) {
      metrics_->write_train(step, progress_.samples, progress_.skipped_steps);
    }
    if (is_last || is_due(step, job_.output.checkpoint_every)) {
      const Path saved =
          client_.save(step, run_.checkpoints(), trainer_state(progress_, dataset_.recipe()));
      if (const auto count = job_.output.keep_checkpoints) {
        ps::keep_latest_checkpoints(run_.checkpoints(), *count);
      }
      if (is_last) options_.log.info("saved {}", saved.string());
    }
  }

  void skip_or_fail(const ps::NonFinite& cause) {
    const std::string what = fmt::format(
        "{} is not finite at step {} on worker {}",
        cause.tensor.empty() ? "the loss" : fmt::format("the gradient of '{}'", cause.tensor),
        progress_.step, cause.worker);
    if (!job_.train.skip_non_finite) {
      throw Error(
          "{}. The step was not applied. Lower the learning rate, check the inputs, or set "
          "train.on_non_finite = \"skip\"",
          what);
    }
    if (progress_.skipped_steps++ == 0 && is_chief()) {
      options_.log.warn("{}; such steps are left out and counted", what);
    }
  }

  bool is_evaluation_due() const {
    if (progress_.step == 0) return false;
    return job_.train.eval_every ? is_due(progress_.step, job_.train.eval_every)
                                 : progress_.row == 0;
  }

  // No version can follow this one until every worker has pushed, so all score the same weights.
  void evaluate() {
    if (dataset_.eval_rows() == 0) return;
    const auto started = MetricsFile::Clock::now();
    if (!evaluator_) {
      evaluator_.emplace(model_, dataset_, StepRunner::Mode::kEvaluation, options_.context);
    }
    Scoreboard own(model_.loss);
    BatchPipeline slices(model_, dataset_, evaluation_slices());
    for (bool has_dense = false; const auto slice = slices.next(); has_dense = true) {
      const PreparedBatch& group = slice->groups[0];
      const std::vector<ps::Read> reads = evaluator_->reads(group, !has_dense);
      if (!reads.empty()) client_.pull(progress_.step, reads, ps::ReadMode::kReadOnly);
      const double loss_sum = evaluator_->run(group, {.batch_rows = job_.train.step_rows()});
      own.add(group.batch.rows(), loss_sum, evaluator_->predictions(), group.batch.labels);
    }
    const std::vector<std::string> parts = client_.all_gather(own.serialize());
    if (!is_chief()) return;
    Scoreboard all(model_.loss);
    for (const std::string& part : parts) all.merge(part);
    const Evaluation result = all.result(progress_.step);
    metrics_->write_evaluation(result, MetricsFile::Clock::now() - started);
    if (options_.on_evaluation) options_.on_evaluation(result);
  }

  const Job& job_;
  const WorkerOptions& options_;
  const RunFiles run_;
  const Dataset dataset_;
  const TrainingModel model_;
  const StartingPoint start_;
  Progress progress_;
  const Schedule schedule_;
  SliceRunner runner_;
  std::optional<StepRunner> evaluator_;
  std::optional<MetricsFile> metrics_;
  ps::Client client_;  // After the runner, whose gradients it reads until it is destroyed.
};

}  // namespace

TrainingEnd run_worker(const Job& job, const WorkerOptions& options) {
  return Worker(job, options).train();
}

}  // namespace shoal
