#include "trainer/report/step_log.h"

#include <bit>

namespace shoal::reporting {
namespace {

// Each time that the number of steps doubles. A survey costs a round trip to the servers.
constexpr int64_t kStretchesPerDoubling = 128;
constexpr int64_t kSurveysPerDoubling = 16;

bool is_due(int64_t step, int64_t last, int64_t per_doubling) {
  const auto interval =
      static_cast<int64_t>(std::bit_floor(std::max<uint64_t>(step / per_doubling, 1)));
  return step / interval > last / interval;
}

}  // namespace

StepLog::StepLog(Path folder, const Subject& subject, int64_t step, Surveyor surveyor, Log log)
    : folder_(std::move(folder)),
      surveyor_(std::move(surveyor)),
      log_(std::move(log)),
      open_{.step = step},
      written_step_(step) {
  try_to([&] {
    Steps kept = step > 0 ? read_steps(folder_) : Steps{};
    kept.subject = subject;
    const auto is_undone = [&](const auto& entry) { return entry.step > step; };
    std::erase_if(kept.stretches, is_undone);
    std::erase_if(kept.surveys, is_undone);
    if (!kept.surveys.empty()) surveyed_step_ = kept.surveys.back().step;
    file_ = write_steps(folder_, kept);
    const std::optional<Evaluation> last = read_final_evaluation(folder_);
    if (last && is_undone(*last)) write_final_evaluation(folder_, std::nullopt);
  });
}

StepLog::~StepLog() { end_stretch(last_step_time_); }

void StepLog::start() {
  if (open_.step > surveyed_step_) survey();
  since_ = Clock::now();
}

void StepLog::add_steps(int64_t step, int64_t samples, int64_t rows, int64_t rows_with_loss,
                        double loss_sum) {
  open_ = {step, samples, open_.rows + rows, open_.loss + loss_sum};
  rows_with_loss_ += rows_with_loss;
  last_step_time_ = Clock::now();
  if (is_due(step, written_step_, kStretchesPerDoubling)) end_stretch(last_step_time_);
  if (is_due(step, surveyed_step_, kSurveysPerDoubling)) survey();
}

void StepLog::leave_out(Clock::duration time) {
  since_ += time;
  last_step_time_ += time;
}

void StepLog::set_final(const Evaluation& last) {
  try_to([&] { write_final_evaluation(folder_, last); });
}

void StepLog::close() {
  end_stretch(last_step_time_);
  if (open_.step > surveyed_step_) survey();
}

void StepLog::try_to(const std::function<void()>& write) {
  if (has_failed_) return;
  try {
    write();
  } catch (const Error& error) {
    has_failed_ = true;
    log_.warn("the report will be incomplete: {}", error.what());
  }
}

void StepLog::end_stretch(Clock::time_point now) {
  if (open_.step == written_step_) return;
  open_.loss /= static_cast<double>(rows_with_loss_);
  open_.seconds = std::chrono::duration<double>(now - since_).count();
  append(line_of(open_));
  written_step_ = open_.step;
  open_ = {.step = written_step_};
  rows_with_loss_ = 0;
  since_ = now;
}

void StepLog::survey() {
  Survey survey = surveyor_();
  survey.step = surveyed_step_ = open_.step;
  const StepTimes before = std::exchange(surveyed_times_, survey.times);
  survey.times.add(before, -1);
  append(line_of(survey));
}

void StepLog::append(std::string_view line) {
  try_to([&] {
    if (file_) file_->write(line);
  });
}

}  // namespace shoal::reporting
