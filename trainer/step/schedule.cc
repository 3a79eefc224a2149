#include "trainer/step/schedule.h"

#include <nlohmann/json.hpp>

#include "common/error.h"

namespace shoal {
namespace {

constexpr int kFormat = 1;

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BegunFile, name, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestSoFar, measure, step, samples, metrics, judged_step, misses,
                                   to_beat)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, epoch, row, samples, skipped_steps,
                                   data_fingerprint)

std::string Progress::to_json() const {
  nlohmann::json json = *this;
  json["format"] = kFormat;
  json["dropped_rows"] = dropped_rows;
  if (!files.empty()) {
    json.update({{"files", files}, {"open_files", open_files}, {"open_epoch", open_epoch}});
  }
  if (best.judged_step > 0) json["best"] = best;
  return json.dump();
}

Progress Progress::from_json(std::string_view json, const Path& source) {
  try {
    const nlohmann::json parsed = nlohmann::json::parse(json);
    if (parsed.at("format") != kFormat) {
      throw InputError("{} was written by a later version of Shoal", source.string());
    }
    auto progress = parsed.get<Progress>();
    progress.dropped_rows = parsed.value("dropped_rows", int64_t{0});
    progress.files = parsed.value("files", progress.files);
    progress.open_files =
        std::clamp<int64_t>(parsed.value("open_files", 0), 0, std::ssize(progress.files));
    progress.open_epoch = parsed.value("open_epoch", int64_t{0});
    progress.best = parsed.value("best", progress.best);
    return progress;
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{} has no valid data position: {}", source.string(), error.what());
  }
}

Schedule::Schedule(const TrainConfig& config, int64_t train_rows, const Progress& start)
    : batch_size_(std::min(config.step_rows(), train_rows)), train_rows_(train_rows) {
  const int64_t later_epochs = config.epochs - start.epoch - 1;
  const int64_t steps_left =
      later_epochs < 0 ? 0 : steps_left_in_epoch(start) + later_epochs * steps_left_in_epoch({});
  total_steps_ = std::max(start.step, config.steps.value_or(start.step + steps_left));
}

Schedule Schedule::through_epoch(TrainConfig config, int64_t train_rows, const Progress& start,
                                 int64_t epoch) {
  const int64_t most = std::exchange(config.steps, std::nullopt).value_or(INT64_MAX);
  config.epochs = epoch + 1;
  Schedule schedule(config, train_rows, start);
  schedule.total_steps_ = std::max(start.step, std::min(schedule.total_steps_, most));
  return schedule;
}

RowRange Schedule::next_batch(const Progress& progress) const {
  return {progress.row, std::min(progress.row + batch_size_, train_rows_)};
}

void Schedule::advance(Progress& progress) const {
  const RowRange batch = next_batch(progress);
  ++progress.step;
  progress.samples += batch.size();
  progress.row = batch.end % train_rows_;
  if (progress.row == 0) ++progress.epoch;
}

}  // namespace shoal
