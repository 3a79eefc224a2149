#include "launch/cluster/run_report.h"

#include "common/wording.h"
#include "ps/checkpoint/folder.h"
#include "trainer/report/page.h"
#include "trainer/run_files.h"

namespace shoal::launch {
namespace {

constexpr std::chrono::seconds kLongestPause{30};
// Refreshing takes at most one part in so many of the time.
constexpr int kPausePerRefresh = 200;
constexpr size_t kMostHappenings = 200;
constexpr size_t kLongestHappening = 2000;

int64_t seconds_since_1970() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

std::string files_text(std::span<const Path> paths) {
  constexpr size_t kMostNamed = 3;
  return paths.empty() ? "" : first_of({paths.begin(), paths.end()}, kMostNamed);
}

std::string manner_of_sync(const TrainConfig& train) {
  const int64_t staleness = train.consistency.staleness;
  if (train.sync == Sync::kAllreduce) return "allreduce";
  if (staleness == ps::Consistency::kUnbounded) return "asynchronous";
  return staleness > 0 ? fmt::format("staleness {}", staleness) : "synchronous";
}

void describe_job(const Job& job, reporting::Diary& diary) {
  diary.job_file = job.path;
  diary.run_folder = job.output.dir;
  diary.model = job.model.path;
  diary.train_data = files_text(job.data.train);
  diary.eval_data =
      job.data.holdout ? fmt::format("{:g}% held out of the training data", 100 * *job.data.holdout)
                       : files_text(job.data.eval);
  diary.optimizer =
      fmt::format("{}, learning rate {}", job.train.optimizer.kind, job.train.optimizer.lr);
  const std::optional<EarlyStopping>& rule = job.train.early_stopping;
  diary.early_stopping =
      rule ? fmt::format("on {}, with a patience of {}", rule->metric, rule->patience) : "";
  diary.batch_size = job.train.batch_size;
  diary.total_steps = job.train.steps.value_or(0);
}

}  // namespace

void RunReport::begin(const Job& job, bool resume, const std::string& cluster) {
  const RunFiles run{folder_};
  const reporting::Diary prepared = std::exchange(diary_, {});
  if (resume) try_to([&] { diary_ = reporting::read_diary(run.history()); });
  if (diary_.outcome == "running") {
    diary_.happenings.push_back(
        {"lost", diary_.updated, diary_.step,
         "The last that was heard of the job. It was killed, or lost its host"});
  }
  diary_.step = ps::latest_checkpoint_step(run.checkpoints()).value_or(0);
  const bool goes_on = diary_.step > 0 || diary_.began != 0;
  if (diary_.began == 0) diary_.began = seconds_since_1970();
  if (goes_on) ++diary_.resumes;
  describe_job(job, diary_);
  diary_.cluster = fmt::format("{}, {}", cluster, manner_of_sync(job.train));
  set_outcome("running");
  follows_ = job.data.follow;

  for (const reporting::Happening& warning : prepared.happenings) note(warning.kind, warning.text);
  const bool is_warm = job.warm_start && diary_.step == 0;
  note(goes_on ? "resume" : "start",
       is_warm ? fmt::format("{}, from {}", cluster, job.warm_start->string()) : cluster);
  has_begun_ = true;
  enter("train");
  write();
  due_ = Clock::now() + pause_;
}

void RunReport::enter(std::string phase) {
  count_time();
  phase_ = std::move(phase);
}

void RunReport::observe(const Event& event) {
  if (event.kind == Event::Kind::kSteps) {
    diary_.step = event.steps.step;
    if (!follows_) diary_.total_steps = event.steps.total_steps;
    has_news_ = true;
  } else if (event.kind == Event::Kind::kEvaluation) {
    has_news_ = true;
  } else if (event.kind == Event::Kind::kWarning) {
    note("warning", event.text);
  } else if (event.kind == Event::Kind::kInfo && event.process.role == Role::kCoordinator) {
    note("note", event.text);
  }
}

void RunReport::note_restart(const Process& process, std::string_view cause) {
  ++diary_.restarts;
  note("restart", fmt::format("{} {}", process, cause));
}

void RunReport::refresh_if_due() {
  const auto now = Clock::now();
  if (!has_begun_ || !has_news_ || now < due_ || phase_ != "train") return;
  write();
  pause_ = std::min<Clock::duration>(2 * pause_, kLongestPause);
  due_ = now + std::max(pause_, kPausePerRefresh * (Clock::now() - now));
}

void RunReport::set_outcome(std::string outcome, std::string_view cause) {
  diary_.outcome = std::move(outcome);
  diary_.cause = cause.substr(0, kLongestHappening);
}

void RunReport::finish() {
  if (!has_begun_) return;
  note(diary_.outcome, diary_.cause);
  if (write()) progress_.print("report: " + RunFiles{folder_}.report().string());
}

void RunReport::note(std::string kind, std::string_view text) {
  std::vector<reporting::Happening>& all = diary_.happenings;
  all.push_back({std::move(kind), seconds_since_1970(), diary_.step,
                 std::string(text.substr(0, kLongestHappening))});
  for (; all.size() > kMostHappenings; ++diary_.forgotten_happenings) all.erase(all.begin());
  has_news_ = true;
}

void RunReport::count_time() {
  const auto now = Clock::now();
  diary_.seconds[phase_] +=
      std::chrono::duration<double>(now - std::exchange(counted_until_, now)).count();
}

bool RunReport::write() {
  const RunFiles run{folder_};
  has_news_ = false;
  count_time();
  diary_.updated = seconds_since_1970();
  return try_to([&] {
    reporting::write_diary(run.history(), diary_);
    const reporting::History history = reporting::read_history(run.history(), run.metrics());
    reporting::replace_file(run.report(), reporting::report_page(history));
  });
}

bool RunReport::try_to(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    if (!std::exchange(has_warned_, true)) {
      progress_.print(fmt::format("warning: the report was not written: {}", error.what()));
    }
    return false;
  }
}

}  // namespace shoal::launch
