#include "common/wording.h"
#include "ps/checkpoint/folder.h"
#include "trainer/loop/allreduce_loop.h"
#include "trainer/loop/evaluator.h"
#include "trainer/loop/follower.h"
#include "trainer/loop/meter.h"
#include "trainer/loop/publisher.h"
#include "trainer/loop/recorder.h"
#include "trainer/loop/saver.h"
#include "trainer/loop/server_configs.h"
#include "trainer/loop/server_loop.h"

namespace shoal {
namespace {

// One worker's job: runs of steps, with evaluations and checkpoints between them.
class Worker {
 public:
  Worker(const Job& job, const WorkerOptions& options)
      : state_(job, options),
        recorder_(state_, {.more_counts = [this] { return loop_->counts(); },
                           .step_times = [this] { return clock_.times(); },
                           .parameters = [this] { return client_.parameter_status(); }}),
        client_({.coordinator_address = options.coordinator_address,
                 .rank = options.rank,
                 .timeout = job.cluster.timeout,
                 .consistency = job.train.consistency,
                 .on_wait = options.on_wait,
                 .compression = job.train.compression,
                 .transport = job.cluster.transport,
                 .security = job.cluster.security,
                 .epoch = options.term.epoch}),
        saver_(state_, client_),
        publisher_(state_, client_),
        meter_(state_, client_),
        clock_(client_, options.timeline) {}

  ps::TermEnd train() {
    {
      const Timeline::Span span(state_.options.timeline, "join");
      join();
    }
    loop_ = make_loop();
    try {
      return run_steps();
    } catch (const PeerError&) {  // After these two the client cannot complete a save.
      throw;
    } catch (const TimeoutError&) {
      throw;
    } catch (const Error&) {
      saver_.finish_after_failure();
      throw;
    }
  }

 private:
  ps::TermEnd run_steps() {
    const int64_t step = state_.progress.step;
    if (!state_.options.term.is_first) {
      make_up_for_interruption();
    } else if (stops_early() && step > 0 &&
               (state_.is_at_evaluation() || step == state_.progress.best.judged_step)) {
      evaluate();  // A stop may have come before it, or resuming may have dropped its line.
    }
    const bool is_finished = state_.job.data.follow ? follow_data() : run_schedule();
    if (!is_finished && !agree_to_stop()) {
      saver_.finish();
      client_.leave();
      return ps::TermEnd::kPaused;
    }
    if (state_.is_chief()) clock_.report(state_.options.log);
    finish_steps(is_finished);
    client_.leave();
    return is_finished ? ps::TermEnd::kFinished : ps::TermEnd::kStopped;
  }

  void finish_steps(bool is_finished) {
    recorder_.close();
    if (is_finished && stops_early()) evaluate();
    save_last();
    if (!is_finished) return;
    if (!stops_early()) return evaluate();
    if (state_.is_chief()) announce_best();
  }

  bool stops_early() const { return state_.job.train.early_stopping.has_value(); }
  bool has_run_out_of_patience() const {
    const std::optional<EarlyStopping>& rule = state_.job.train.early_stopping;
    return rule && state_.progress.best.ends_job(*rule);
  }

  void announce_best() const {
    const BestSoFar& best = state_.progress.best;
    const WorkerOptions& options = state_.options;
    const std::string& metric = state_.job.train.early_stopping.value().metric;
    if (has_run_out_of_patience()) {
      options.log.info("stopped early, at step {}: {} has not improved in {}", state_.progress.step,
                       metric, counted(best.misses, "evaluation"));
    }
    if (best.step == 0 || best.step == state_.progress.step) return;
    options.log.info("the model is that of step {}, which had the best {}", best.step, metric);
    // The job's result is the last evaluation that it hears of.
    if (options.on_evaluation)
      options.on_evaluation(
          {.step = best.step, .samples = best.samples, .metrics = best.metrics, .is_best = true});
  }

  // With early stopping, a checkpoint holds the verdict on its own step.
  void save_and_evaluate(bool saves, bool evaluates) {
    if (evaluates && stops_early()) evaluate();
    if (saves && state_.is_chief() && !saver_.has_current_step()) saver_.start(*loop_);
    if (evaluates && !stops_early()) evaluate();
  }

  bool agree_to_stop() {
    const std::string word = state_.options.must_stop() ? "stop" : "";
    return std::ranges::count(client_.all_gather(word), "stop") > 0;
  }

  // The last epoch may have ended in a checkpoint, an evaluation or the report of a bad step.
  void make_up_for_interruption() {
    const Job& job = state_.job;
    const std::optional<ps::Ledger>& ledger = state_.options.term.ledger;
    if (ledger && ledger->skipped > 0 && !job.train.skip_non_finite) {
      throw Error("the loss or a gradient was not finite near step {}", ledger->step());
    }
    const int64_t step = state_.progress.step;
    if (step == 0 || step == state_.schedule.total_steps() || state_.start.early_slices > 0) return;
    const int64_t every = job.output.checkpoint_every.value_or(INT64_MAX);
    save_and_evaluate(step / every > state_.start.saved_step / every, state_.is_at_evaluation());
  }

  // Returns whether it got to the end, rather than being stopped.
  bool run_schedule() {
    const int64_t& step = state_.progress.step;
    const int64_t last_step = state_.schedule.total_steps();
    while (!has_run_out_of_patience()) {
      const int64_t evaluation = next_evaluation();
      const int64_t checkpoint = next_multiple(state_.job.output.checkpoint_every);
      const StepLoop::End end = loop_->train_until(std::min(evaluation, checkpoint));
      if (end == StepLoop::End::kStopped || step == last_step) return step == last_step;
      save_and_evaluate(step == checkpoint, step == evaluation);
    }
    return true;
  }

  // Only train.steps finishes such a job.
  bool follow_data() {
    const int64_t& step = state_.progress.step;
    Follower follower(state_, client_);
    for (int64_t first = step; run_schedule(); first = step) {
      if (step >= state_.job.train.steps.value_or(INT64_MAX)) return true;
      publisher_.publish(*loop_);
      const auto is_due = [&](int64_t every) { return step > first && step % every == 0; };
      save_and_evaluate(is_due(*state_.job.output.checkpoint_every),
                        is_due(state_.job.train.eval_every.value_or(1)));
      try {
        if (!follower.next(loop_->feed(), [&] { saver_.poll(); })) break;
      } catch (const InputError&) {
        recorder_.close();
        save_last();
        throw;
      }
    }
    return false;
  }

  void save_last() {
    if (state_.progress.step == state_.start.saved_step || !state_.is_chief()) return;
    const Timeline::Span span(state_.options.timeline, "save");
    if (!saver_.has_current_step()) saver_.start(*loop_);
    saver_.finish();
    const Path saved = ps::checkpoint_at(state_.run.checkpoints(), state_.progress.step).value();
    state_.options.log.info("saved {}", saved.string());
  }

  void join() {
    std::vector<ps::ParameterConfig> configs = server_configs(state_);
    const bool makes_them = state_.is_chief() && !state_.options.term.ledger;
    if (makes_them) {
      warn_of_shorter_lives(state_, configs);
      write_position(state_.run, state_.options.term, state_.start, state_.progress,
                     state_.dataset.train_rows());
    }
    configs.resize(state_.model.server_parameters);
    if (configs.empty()) return;
    if (!makes_them) return client_.attach(std::move(configs));
    if (state_.start.checkpoint) {
      client_.restore(std::move(configs), *state_.start.checkpoint,
                      std::span(state_.model.configs).subspan(state_.model.server_parameters));
      return;
    }
    std::vector<TensorSourcePtr> initial;
    initial.reserve(configs.size());
    for (const ParameterPlan& plan : state_.model.parameters) initial.push_back(plan.data);
    client_.create(std::move(configs), initial);
  }

  std::unique_ptr<StepLoop> make_loop() {
    const auto on_outcome = [this](const ps::StepOutcome& outcome) {
      saver_.poll();
      publisher_.publish_if_due(*loop_);
      recorder_.add(outcome, client_.traffic());
      meter_.show(loop_->feed().ready_count());
    };
    if (state_.job.train.sync == Sync::kServers)
      return std::make_unique<ServerLoop>(state_, client_, clock_, on_outcome);
    return std::make_unique<AllreduceLoop>(state_, client_, clock_, on_outcome);
  }

  // After the current step, and at most the last.
  int64_t next_multiple(std::optional<int64_t> every) const {
    const int64_t step = state_.progress.step;
    return steps_from_now(every ? *every - step % *every : INT64_MAX);
  }
  int64_t steps_from_now(int64_t count) const {
    const int64_t step = state_.progress.step;
    return step + std::min(count, state_.schedule.total_steps() - step);
  }
  int64_t next_evaluation() const {
    if (state_.dataset.eval_rows() == 0) return state_.schedule.total_steps();
    if (state_.job.train.eval_every) return next_multiple(state_.job.train.eval_every);
    return steps_from_now(state_.schedule.steps_left_in_epoch(state_.progress));
  }

  void evaluate() {
    if (state_.dataset.eval_rows() == 0) return;
    if (stops_early() && evaluated_step_ == state_.progress.step) return;
    evaluated_step_ = state_.progress.step;
    const Timeline::Span span(state_.options.timeline, "evaluate");
    const auto started = MetricsFile::Clock::now();
    if (!evaluator_) evaluator_.emplace(state_, client_, loop_->kept_parameters());
    Evaluation result = evaluator_->run();
    const auto took = MetricsFile::Clock::now() - started;
    if (stops_early()) result.is_best = judge(result);
    recorder_.add(result, took);
    meter_.restart();
  }

  // Every worker comes to the same verdict. Worker 0 keeps it for those that may follow.
  bool judge(const Evaluation& result) {
    BestSoFar& best = state_.progress.best;
    const int64_t earlier_best = best.step;
    const bool is_best = best.judge(state_.job.train, result.step, result.samples, result.metrics);
    if (!state_.is_chief()) return is_best;
    if (best.step != earlier_best) saver_.save_best(*loop_, earlier_best);
    write_position(state_.run, state_.options.term, state_.start, state_.progress,
                   state_.dataset.train_rows());
    return is_best;
  }

  WorkerState state_;
  Recorder recorder_;
  std::unique_ptr<StepLoop> loop_;
  ps::Client client_;  // After the loop, whose gradients it reads until it is destroyed.
  Saver saver_;
  Publisher publisher_;
  Meter meter_;
  StepClock clock_;
  std::optional<Evaluator> evaluator_;
  std::optional<int64_t> evaluated_step_;
};

}  // namespace

ps::TermEnd run_worker(const Job& job, const WorkerOptions& options) {
  return Worker(job, options).train();
}

}  // namespace shoal
