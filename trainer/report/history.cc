#include "trainer/report/history.h"

#include <absl/strings/str_split.h>

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "common/mapped_file.h"

namespace shoal {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoreCurves::RocPoint, false_positive_rate, true_positive_rate)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoreCurves::CalibrationBin, predicted, observed, weight)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoreCurves, roc, calibration)

namespace reporting {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Happening, kind, time, step, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diary, job_file, run_folder, model, train_data, eval_data,
                                   optimizer, early_stopping, cluster, batch_size, total_steps,
                                   outcome, cause, began, updated, step, seconds, resumes, restarts,
                                   happenings, forgotten_happenings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableFacts, name, width, is_dynamic)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, train_rows, eval_rows, bad_rows, follows, dense_values,
                                   tables)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Stretch, step, samples, rows, loss, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepTimes, steps, phases, ops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableSize, rows, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, step, times, tables)

namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr size_t kMostTrainLines = 4000;
constexpr const char* kDiaryFile = "job.json";
constexpr const char* kStepsFile = "steps.jsonl";
constexpr const char* kEvaluationFile = "evaluation.json";

// A path or a tensor's name need not be UTF-8.
std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string versioned_line(Json json) {
  json["version"] = kVersion;
  return json_line(json);
}

std::string text_if_present(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? read_file(path) : "";
}

// Returns whether `text` was JSON, of the shape that `take` expects.
template <typename Take>
bool take_json(std::string_view text, const Take& take) {
  const auto restore_nan = [](int /*depth*/, Json::parse_event_t /*event*/, Json& value) {
    if (value.is_null()) value = NAN;
    return true;
  };
  try {
    take(Json::parse(text, restore_nan));
    return true;
  } catch (const Json::exception&) {
    return false;
  }
}

bool has_our_version(const Json& json) { return json.at("version") == kVersion; }

Stretch stretch_of_line(const Json& line, int64_t samples_before) {
  const int64_t samples = line.at("samples");
  const int64_t rows = samples - samples_before;
  return {line.at("step"), samples, rows, line.at("loss"),
          static_cast<double>(rows) / line.at("samples_per_second").get<double>()};
}

void add_evaluation_line(const Json& line, History& history) {
  Evaluation evaluation{.step = line.at("step"), .samples = line.at("samples")};
  for (const auto& [name, value] : line.items()) {
    if (value.is_number_float() && name != "samples_per_second") evaluation.metrics[name] = value;
  }
  history.evaluation_seconds +=
      static_cast<double>(evaluation.samples) / line.at("samples_per_second").get<double>();
  history.evaluations.push_back(std::move(evaluation));
}

// A sample of the train lines stands in for the steps from before the folder had a history.
// Parsing them all would take seconds in a long run.
void add_metrics(std::string_view lines, History& history) {
  std::vector<Stretch>& stretches = history.steps.stretches;
  const int64_t unrecorded =
      stretches.empty() ? INT64_MAX : stretches[0].samples - stretches[0].rows;
  std::vector<Stretch> earlier;
  int64_t samples = 0;
  const auto add_line = [&](const Json& line) {
    if (line.at("split") == "eval") return add_evaluation_line(line, history);
    const Stretch stretch = stretch_of_line(line, samples);
    samples = stretch.samples;
    if (samples <= unrecorded) earlier.push_back(stretch);
  };
  const size_t spacing = lines.size() / kMostTrainLines;
  size_t next = 0;
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const size_t place = line.data() - lines.data();
    const bool is_sampled =
        samples < unrecorded && (place >= next || place + spacing >= lines.size());
    if (is_sampled) next = place + spacing;
    if (is_sampled || line.find("eval") != std::string_view::npos) take_json(line, add_line);
  }
  stretches.insert(stretches.begin(), earlier.begin(), earlier.end());
}

}  // namespace

void StepTimes::add(const StepTimes& other, int factor) {
  steps += factor * other.steps;
  for (const auto& [name, seconds] : other.phases) phases[name] += factor * seconds;
  for (const auto& [name, seconds] : other.ops) ops[name] += factor * seconds;
}

Diary read_diary(const Path& folder) {
  Diary diary;
  take_json(text_if_present(folder / kDiaryFile), [&](const Json& json) {
    if (has_our_version(json)) diary = json.get<Diary>();
  });
  return diary;
}

Steps read_steps(const Path& folder) {
  Steps steps;
  bool is_known = false;
  const auto add_line = [&](const Json& json) {
    if (json.contains("version")) {
      is_known = has_our_version(json);
      if (is_known) steps.subject = json.get<Subject>();
    } else if (is_known && json.contains("loss")) {
      steps.stretches.push_back(json.get<Stretch>());
    } else if (is_known) {
      steps.surveys.push_back(json.get<Survey>());
    }
  };
  const std::string text = text_if_present(folder / kStepsFile);
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    take_json(line, add_line);
  }
  return steps;
}

std::optional<Evaluation> read_final_evaluation(const Path& folder) {
  std::optional<Evaluation> result;
  take_json(text_if_present(folder / kEvaluationFile), [&](const Json& json) {
    if (!has_our_version(json)) return;
    Evaluation last{
        .step = json.at("step"), .samples = json.at("samples"), .is_best = json.at("is_best")};
    json.at("metrics").get_to(last.metrics);
    json.at("curves").get_to(last.curves);
    result = std::move(last);
  });
  return result;
}

History read_history(const Path& folder, const Path& metrics) {
  History history{.diary = read_diary(folder),
                  .steps = read_steps(folder),
                  .final_evaluation = read_final_evaluation(folder)};
  std::error_code ignored;
  if (std::filesystem::exists(metrics, ignored)) {
    add_metrics(MappedFile(File::open(metrics)).bytes(), history);
  }
  if (!history.final_evaluation && !history.evaluations.empty()) {
    history.final_evaluation = history.evaluations.back();
  }
  return history;
}

void write_diary(const Path& folder, const Diary& diary) {
  make_directories(folder);
  replace_file(folder / kDiaryFile, versioned_line(diary));
}

void write_final_evaluation(const Path& folder, const std::optional<Evaluation>& last) {
  if (!last) {
    std::error_code ignored;
    std::filesystem::remove(folder / kEvaluationFile, ignored);
    return;
  }
  replace_file(folder / kEvaluationFile, versioned_line({{"step", last->step},
                                                         {"samples", last->samples},
                                                         {"is_best", last->is_best},
                                                         {"metrics", last->metrics},
                                                         {"curves", last->curves}}));
}

File write_steps(const Path& folder, const Steps& steps) {
  std::string text = versioned_line(steps.subject);
  for (const Stretch& stretch : steps.stretches) text += line_of(stretch);
  for (const Survey& survey : steps.surveys) text += line_of(survey);
  make_directories(folder);
  replace_file(folder / kStepsFile, text);
  return File::append(folder / kStepsFile);
}

std::string line_of(const Stretch& stretch) { return json_line(stretch); }

std::string line_of(const Survey& survey) { return json_line(survey); }

// Unlike an AtomicFile it syncs nothing, which would hold up steps while a checkpoint is written.
void replace_file(const Path& path, std::string_view content) {
  const Path next = Path(path) += ".new";
  try {
    File::create(next).write(content);
    if (std::rename(next.c_str(), path.c_str()) != 0) {
      const std::string cause = last_system_error();
      throw IoError("cannot write {}: {}", path.string(), cause);
    }
  } catch (const IoError&) {
    std::error_code ignored;
    std::filesystem::remove(next, ignored);
    throw;
  }
}

}  // namespace reporting
}  // namespace shoal
