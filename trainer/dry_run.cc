#include "trainer/dry_run.h"

#include <unordered_set>

#include "common/random.h"
#include "ps/checkpoint/fallback.h"
#include "ps/checkpoint/folder.h"
#include "trainer/checked_job.h"
#include "trainer/data/data_index.h"
#include "trainer/setup.h"
#include "trainer/step/step_runner.h"

namespace shoal {
namespace {

// Counts distinct keys in bounded memory: exactly up to kMostKept, and then to within about 1% from
// an ever smaller share of them.
class KeyCounter {
 public:
  void add(std::span<const int64_t> keys) {
    for (const int64_t key : keys) {
      const uint64_t bits = mix_bits(key);
      if (key != 0 && is_kept(bits)) kept_.insert(bits);
    }
    while (kept_.size() > kMostKept) {
      ++halvings_;
      std::erase_if(kept_, [&](uint64_t bits) { return !is_kept(bits); });
    }
  }

  int64_t count() const { return std::ssize(kept_) << halvings_; }

 private:
  static constexpr size_t kMostKept = 1 << 16;

  bool is_kept(uint64_t bits) const { return std::countl_zero(bits) >= halvings_; }

  std::unordered_set<uint64_t> kept_;
  int halvings_ = 0;
};

// As ps::latest_whole_checkpoint, but it sets nothing aside.
std::optional<Path> whole_checkpoint(const RunFiles& run, const Log& log) {
  const ps::CheckpointSurvey survey = ps::survey_checkpoints(run.checkpoints());
  survey.require_usable(run.checkpoints());
  for (const auto& damaged : survey.damaged)
    log.warn("{}; the job would set it aside", damaged.cause);
  return survey.whole;
}

void copy_index_summary(const RunFiles& from, const RunFiles& to) {
  const Path summary = from.data_cache() / DataIndex::kSummaryName;
  if (!std::filesystem::exists(summary)) return;
  make_directories(to.data_cache());
  write_file_atomically(to.data_cache() / DataIndex::kSummaryName, read_file(summary));
}

// Stands in for a run folder once its damaged checkpoints have been set aside.
Path with_only(const Path& checkpoint, const RunFiles& scratch) {
  make_directories(scratch.checkpoints());
  std::filesystem::create_directory_symlink(checkpoint,
                                            scratch.checkpoints() / checkpoint.filename());
  return scratch.folder;
}

// Reads rows as the workers do, which finds ids beyond their tables.
class Rehearsal {
 public:
  Rehearsal(const Job& job, const TrainingModel& model, const Dataset& dataset)
      : job_(job), model_(model), dataset_(dataset), keys_(model.parameters.size()) {}

  void count_stored_keys(const Path& source) {
    const WarmSource stored = WarmSource::open(source);
    for (size_t i = 0; i < keys_.size(); ++i) {
      const auto tensor = stored.tensors.find(model_.parameters[i].name);
      if (tensor == stored.tensors.end() || !tensor->second.keys) continue;
      tensor->second.keys->for_each_chunk(
          [&](int64_t, const Tensor& keys) { keys_[i].add(keys.values<int64_t>()); });
    }
  }

  void read_rows(int64_t train_rows) {
    if (model_.lookups.empty()) return;
    constexpr int64_t kRowsAtOnce = 1024;
    BatchPipeline training = pipeline(train_rows, kRowsAtOnce, StepRunner::Mode::kTraining);
    while (const std::optional<PreparedSlice> slice = training.next()) {
      for (size_t i = 0; i < keys_.size(); ++i) {
        if (model_.parameters[i].role != TensorRole::kDynamicTable) continue;
        keys_[i].add(slice->groups[0].keys[i]);
      }
    }
    BatchPipeline eval = pipeline(dataset_.eval_rows(), kRowsAtOnce, StepRunner::Mode::kEvaluation);
    while (eval.next()) {
    }
  }

  void plan_step(JobFootprint& footprint) const {
    const int64_t workers = job_.cluster.workers;
    const int64_t rows =
        job_.train.group_size.value_or((job_.train.batch_size + workers - 1) / workers);
    const PreparedBatch group =
        pipeline(dataset_.train_rows(), rows, StepRunner::Mode::kTraining).next().value().groups[0];
    for (const auto mode : {StepRunner::Mode::kTraining, StepRunner::Mode::kEvaluation}) {
      if (mode == StepRunner::Mode::kEvaluation && dataset_.eval_rows() == 0) break;
      StepRunner runner(model_, dataset_, mode, {});
      for (const ps::Read& read : runner.reads(group)) {
        fill_with_initial_values(read);
        // In training, each has a gradient too.
        const auto copies = static_cast<int64_t>(mode == StepRunner::Mode::kTraining ? 2 : 1);
        if (!model_.parameters[read.parameter].is_table()) continue;
        footprint.step_bytes += copies * static_cast<int64_t>(read.values.size_bytes());
      }
      footprint.step_bytes += static_cast<int64_t>(runner.working_bytes(group));
    }
    for (const auto& [name, tensor] : group.batch.inputs) {
      footprint.slice_bytes += std::ssize(tensor.bytes()) * job_.train.step_rows() / workers / rows;
    }
  }

  void list_tensors(JobFootprint& footprint) const {
    for (size_t i = 0; i < keys_.size(); ++i) {
      const ps::ParameterConfig& config = model_.configs[i];
      const int64_t rows =
          config.kind == ps::ParameterKind::kDynamicTable
              ? std::min(keys_[i].count(), ps::row_limit(config).value_or(INT64_MAX))
              : model_.parameters[i].data->row_count();
      footprint.parameters.push_back({config, rows, i < model_.server_parameters});
    }
    for (const ParameterPlan& plan : model_.tensors) {
      if (plan.role != TensorRole::kFrozen) continue;
      footprint.frozen_bytes += static_cast<int64_t>(plan.data->byte_size());
    }
  }

 private:
  BatchPipeline pipeline(int64_t rows, int64_t at_once, StepRunner::Mode mode) const {
    return {model_, dataset_,
            [left = RowRange{0, rows}, at_once, mode,
             reader = std::make_shared<BatchReader>(
                 dataset_)]() mutable -> std::optional<PreparedSlice> {
              if (left.size() == 0) return std::nullopt;
              const auto [begin, end] = left.take(at_once);
              return PreparedSlice{.groups = {{mode == StepRunner::Mode::kTraining
                                                   ? reader->read_train(0, begin, end)
                                                   : reader->read_eval(begin, end)}}};
            }};
  }

  // The graph's branches may depend on them.
  void fill_with_initial_values(const ps::Read& read) const {
    const ParameterPlan& plan = model_.parameters[read.parameter];
    if (plan.is_table()) {
      std::ranges::fill(read.values, 0.0F);
    } else {
      plan.data->read_rows(0, std::as_writable_bytes(read.values));
    }
  }

  const Job& job_;
  const TrainingModel& model_;
  const Dataset& dataset_;
  std::vector<KeyCounter> keys_;  // By parameter.
};

}  // namespace

JobForecast forecast_job(const Job& job, bool resume, const Path& scratch, const Log& log) {
  const RunFiles run{job.output.dir};
  check_run_folder(job, resume);
  const std::optional<Path> checkpoint = whole_checkpoint(run, log);
  const bool goes_on = checkpoint || (resume && warm_checkpoint(run));
  Job tried = job;
  if (goes_on) {
    copy_index_summary(run, {scratch});
  } else {
    tried.output.dir = scratch;  // A real run would first forget an earlier warm start.
  }
  const CheckedJob checked(tried, {checkpoint.has_value(), goes_on, /*waits_for_files=*/false},
                           {scratch}, log);
  if (checked.warm_start) checked.warm_start->report(log);
  const Dataset dataset = Dataset::open(RunFiles{scratch}.data_cache());
  if (goes_on && checkpoint != ps::latest_checkpoint(run.checkpoints())) {
    tried.output.dir = with_only(checkpoint.value(), {scratch});
  }
  const StartingPoint start = find_starting_point(tried, checked.model, dataset);

  JobForecast forecast{
      .train_rows = dataset.train_rows(),
      .eval_rows = dataset.eval_rows(),
      .bad_rows = dataset.bad_rows(),
      .steps_done = start.progress.step,
      .total_steps = Schedule(job.train, dataset.train_rows(), start.progress).total_steps(),
      .checkpoint = checkpoint ? checkpoint : start.checkpoint,
      .needs_servers = checked.model.server_parameters > 0};
  Rehearsal rehearsal(job, checked.model, dataset);
  if (const std::optional<Path> stored = goes_on ? start.checkpoint : job.warm_start) {
    rehearsal.count_stored_keys(*stored);
  }
  if (!checked.keeps_index) {
    const int64_t steps = std::min(forecast.total_steps, dataset.train_rows());
    rehearsal.read_rows(std::min(dataset.train_rows(), steps * job.train.step_rows()));
    rehearsal.plan_step(forecast.footprint);
  }
  rehearsal.list_tensors(forecast.footprint);
  for (const auto& [path, size] : dataset.train_files()) {
    forecast.footprint.data_bytes += static_cast<int64_t>(size);
  }
  return forecast;
}

}  // namespace shoal
