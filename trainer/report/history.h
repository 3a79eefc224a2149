#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "trainer/train.h"

namespace shoal::reporting {

// The facts that a run's report is made from. They are in its `history` folder, which
// docs/formats.md describes, and in metrics.jsonl. What is missing there, damaged or of another
// version reads as empty.

struct Happening {
  std::string kind;  // "start", "resume", "restart", "warning", "note", "lost", or an outcome.
  int64_t time = 0;  // In seconds since 1970.
  int64_t step = 0;
  std::string text;
};

// What `shoal train` knows, over all the times that it was run on the folder.
struct Diary {
  // Of the latest time.
  std::string job_file;
  std::string run_folder;
  std::string model;
  std::string train_data;
  std::string eval_data;
  std::string optimizer;
  std::string early_stopping;
  std::string cluster;
  int64_t batch_size = 0;
  int64_t total_steps = 0;  // 0: not known.
  std::string outcome;      // "running", "finished", "stopped" or "failed".
  std::string cause;

  int64_t began = 0;  // In seconds since 1970.
  int64_t updated = 0;
  int64_t step = 0;
  std::map<std::string, double> seconds;  // Of "prepare", "train" and "export".
  int64_t resumes = 0;
  int64_t restarts = 0;
  std::vector<Happening> happenings;  // The latest ones.
  int64_t forgotten_happenings = 0;
};

struct TableFacts {
  std::string name;
  int64_t width = 0;
  bool is_dynamic = false;
};

// What worker 0 knows of the data and the model.
struct Subject {
  int64_t train_rows = 0;
  int64_t eval_rows = 0;
  int64_t bad_rows = 0;
  bool follows = false;
  int64_t dense_values = 0;
  std::vector<TableFacts> tables;
};

// Consecutive steps, up to `step`.
struct Stretch {
  int64_t step = 0;
  int64_t samples = 0;  // Since the run began.
  int64_t rows = 0;
  double loss = 0;  // The mean. NaN if every step was skipped.
  double seconds = 0;
};

// Seconds that a worker has spent within `steps` steps.
struct StepTimes {
  int64_t steps = 0;
  std::map<std::string, double> phases;
  std::map<std::string, double> ops;  // By kind.

  void add(const StepTimes& other, int factor = 1);
};

struct TableSize {
  int64_t rows = 0;
  int64_t bytes = 0;
};

struct Survey {
  int64_t step = 0;
  StepTimes times;  // Since the last survey.
  std::map<std::string, TableSize> tables;
};

// Worker 0's account. Steps rise.
struct Steps {
  Subject subject;
  std::vector<Stretch> stretches;
  std::vector<Survey> surveys;
};

struct History {
  Diary diary;
  Steps steps;
  std::vector<Evaluation> evaluations;  // Without curves.
  double evaluation_seconds = 0;
  // That of the final model, or of the one that would be if the job ended now.
  std::optional<Evaluation> final_evaluation;
};

// The readers throw Error only for a file that is there and cannot be read.
Diary read_diary(const Path& folder);
Steps read_steps(const Path& folder);
std::optional<Evaluation> read_final_evaluation(const Path& folder);
History read_history(const Path& folder, const Path& metrics);

// The writers throw IoError. They do not wait for the disk.
void write_diary(const Path& folder, const Diary& diary);
void write_final_evaluation(const Path& folder, const std::optional<Evaluation>& last);
// Returns the file, for more lines.
File write_steps(const Path& folder, const Steps& steps);
std::string line_of(const Stretch& stretch);
std::string line_of(const Survey& survey);
// Readers see the old file or the new one.
void replace_file(const Path& path, std::string_view content);

}  // namespace shoal::reporting
