#pragma once

#include <string>
#include <vector>

namespace shoal::launch {

// A value from the command line that replaces one of the job file.
struct Setting {
  std::string flag;        // As the user typed it, for messages.
  std::string assignment;  // KEY=VALUE
  bool literal = false;    // VALUE is text as it stands, even if it looks like TOML.
};

// All that a job is parsed from, read once, so that every process sees the same job.
struct JobSource {
  std::string path;  // As the user typed it.
  std::string text;
  std::string current_folder;
  std::vector<Setting> settings;  // Later ones win.
  std::string warm_start;         // As the user typed it. Empty: none.
};

}  // namespace shoal::launch
