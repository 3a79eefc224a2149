#include <utility>

#include "common/random.h"
#include "ps/client/client.h"
#include "trainer/metrics/metrics_file.h"
#include "trainer/metrics/scoreboard.h"
#include "trainer/setup.h"
#include "trainer/step/step_runner.h"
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
        runner_(model_, StepRunner::Mode::kTraining, {options.threads}),
        client_({options.coordinator_address, options.rank, job.cluster.timeout}) {
    if (is_chief()) metrics_.emplace(run_.metrics(), progress_.step);
  }

  TrainingEnd train() {
    BatchPipeline slices(model_, dataset_, training_slices());
    join();
    for (;;) {
      // The pull rides right behind the last push, so a step costs one round trip.
      const std::optional<PreparedBatch> slice = slices.next();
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
  RowRange own_part(RowRange rows) const { return rows.part(options_.rank, job_.cluster.workers); }

  void join() {
    if (!is_chief()) return client_.attach(model_.configs);
    if (start_.checkpoint) {
      client_.restore(model_.configs, *start_.checkpoint);
      return;
    }
    std::vector<TensorSourcePtr> initial;
    initial.reserve(model_.parameters.size());
    for (const ParameterPlan& plan : model_.parameters) initial.push_back(plan.data);
    client_.create(model_.configs, initial);
  }

  BatchPipeline::Source training_slices() const {
    return [this, ahead = progress_,
            reader = std::make_shared<BatchReader>(dataset_)]() mutable -> std::optional<Batch> {
      if (ahead.step == schedule_.total_steps()) return std::nullopt;
      const RowRange rows = own_part(schedule_.next_batch(ahead));
      Batch batch = reader->read_train(ahead.epoch, rows.begin, rows.end);
      schedule_.advance(ahead);
      return batch;
    };
  }

  BatchPipeline::Source evaluation_slices() const {
    const int64_t size = std::max<int64_t>(job_.train.batch_size / job_.cluster.workers, 1);
    return [size, left = own_part({0, dataset_.eval_rows()}),
            reader = std::make_shared<BatchReader>(dataset_)]() mutable -> std::optional<Batch> {
      if (left.size() == 0) return std::nullopt;
      const int64_t begin = std::exchange(left.begin, left.begin + std::min(size, left.size()));
      return reader->read_eval(begin, left.begin);
    };
  }

  double compute(StepRunner& runner, const PreparedBatch& slice, const SlicePlace& place) const {
    try {
      return runner.run(slice, place);
    } catch (const IndexError& error) {
      throw locate_in(dataset_, slice.batch, error);
    }
  }

  void push(const PreparedBatch& slice) {
    const RowRange batch = schedule_.next_batch(progress_);
    const SlicePlace place{own_part(batch).begin - batch.begin, batch.size(),
                           random_bits(job_.train.seed, progress_.step)};
    const double loss_sum = slice.batch.rows() > 0 ? compute(runner_, slice, place) : 0;
    const bool stop = options_.stop_requested != nullptr && *options_.stop_requested;
    client_.push(progress_.step, runner_.gradients(slice), {slice.batch.rows(), loss_sum, stop});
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
      const Path saved = client_.save(step, run_.checkpoints(), progress_.to_json());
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
    if (!evaluator_)
      evaluator_.emplace(model_, StepRunner::Mode::kEvaluation, Context{options_.threads});
    Scoreboard own(model_.loss);
    BatchPipeline slices(model_, dataset_, evaluation_slices());
    for (bool has_dense = false; const auto slice = slices.next(); has_dense = true) {
      std::vector<ps::Read> reads = evaluator_->reads(*slice);
      std::erase_if(reads, [&](const ps::Read& read) {
        return has_dense && !model_.parameters[read.parameter].is_table();
      });
      if (!reads.empty()) client_.pull(progress_.step, reads, ps::ReadMode::kReadOnly);
      const double loss_sum = compute(*evaluator_, *slice, {.batch_rows = job_.train.batch_size});
      own.add(slice->batch.rows(), loss_sum, evaluator_->predictions(), slice->batch.labels);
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
  StepRunner runner_;
  std::optional<StepRunner> evaluator_;
  std::optional<MetricsFile> metrics_;
  ps::Client client_;  // After the runner, whose gradients it reads until it is destroyed.
};

}  // namespace

TrainingEnd run_worker(const Job& job, const WorkerOptions& options) {
  return Worker(job, options).train();
}

}  // namespace shoal
