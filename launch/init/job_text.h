#pragma once

#include "launch/init/training_plan.h"

namespace shoal::init {

// All that a new job file says. Its paths are as they are to be written.
struct JobDraft {
  std::string file_name;
  Path model;
  std::string output;  // Empty: the model's only one.
  std::string signature;
  std::map<std::string, Shape> input_shapes;
  std::optional<Architecture> architecture;  // Unset for the user's model.

  Path train;
  std::optional<Path> eval;
  std::vector<std::string> names;
  std::string label;  // As data.label.
  int64_t unlabelled_rows = 0;
  int64_t other_bad_rows = 0;  // The most that the user allows.
  Target target;
  std::vector<ColumnProfile> columns;
  std::vector<InputPlan> inputs;

  TrainingPlan training;
  uint64_t seed = 0;
};

// The commented TOML. Throws InputError for a name or a path that is not UTF-8.
std::string job_text(const JobDraft& draft);

// One word of a shell command.
std::string shell_word(const std::string& text);

}  // namespace shoal::init
