#include "trainer/metrics/metrics_file.h"

#include <nlohmann/json.hpp>
#include <sstream>

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

double per_second(int64_t count, MetricsFile::Clock::duration time) {
  return static_cast<double>(count) / std::chrono::duration<double>(time).count();
}

std::map<std::string, double> scalars_in(const Json& line) {
  std::map<std::string, double> scalars;
  for (const auto& [name, value] : line.items()) {
    if (value.is_number() && name != "step") scalars[name] = value;
  }
  return scalars;
}

}  // namespace

MetricsFile::MetricsFile(const RunFiles& run, int64_t step, bool keeps_evaluation, Log log)
    : file_(open_from(run.metrics(), step, keeps_evaluation)), log_(std::move(log)) {
  try {
    events_.emplace(run.tensorboard(), step, evaluated_step_.has_value());
  } catch (const Error& error) {
    give_up_on_events(error);
  }
}

File MetricsFile::open_from(const Path& path, int64_t step, bool keeps_evaluation) {
  std::string kept;
  std::istringstream lines(std::filesystem::exists(path) ? read_file(path) : "");
  for (std::string line; std::getline(lines, line);) {
    Json entry = Json::parse(line, nullptr, false);
    if (!entry.is_object() || !(entry["step"] <= step)) continue;
    if (entry["step"] == step && entry["split"] != "train") {
      if (!keeps_evaluation) continue;
      evaluated_step_ = step;
    }
    kept += line + '\n';
  }
  write_file_atomically(path, kept);
  return File::append(path);
}

void MetricsFile::add_steps(int64_t rows, int64_t rows_with_loss, double loss_sum) {
  rows_ += rows;
  rows_with_loss_ += rows_with_loss;
  loss_sum_ += loss_sum;
}

void MetricsFile::write_train(int64_t step, int64_t samples, const Counts& others) {
  Json line = {{"step", step},
               {"split", "train"},
               {"loss", loss_sum_ / static_cast<double>(rows_with_loss_)},
               {"samples", samples},
               {"samples_per_second", per_second(rows_, Clock::now() - since_)}};
  for (const auto& [name, count] : others) line[name] = count;
  start_clock();
  rows_ = rows_with_loss_ = 0;
  loss_sum_ = 0;
  file_.write(line.dump() + '\n');
  add_event(step, "train", scalars_in(line));
}

void MetricsFile::write_evaluation(const Evaluation& evaluation, Clock::duration took) {
  Json line = {{"step", evaluation.step},
               {"split", "eval"},
               {"loss", evaluation.metrics.at("loss")},
               {"samples", evaluation.samples},
               {"samples_per_second", per_second(evaluation.samples, took)}};
  for (const auto& [name, value] : evaluation.metrics) line[name] = value;
  since_ += took;
  if (evaluation.step == evaluated_step_) return;
  file_.write(line.dump() + '\n');
  add_event(evaluation.step, "eval", scalars_in(line));
}

void MetricsFile::add_event(int64_t step, std::string_view split,
                            const std::map<std::string, double>& values) {
  try {
    if (events_) events_->add(step, split, values);
  } catch (const Error& error) {
    give_up_on_events(error);
  }
}

void MetricsFile::give_up_on_events(const Error& error) {
  events_.reset();
  log_.warn("TensorBoard gets no more of this job: {}", error.what());
}

}  // namespace shoal
