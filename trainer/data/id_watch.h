#pragma once

#include <map>
#include <string>

#include "common/file.h"
#include "common/log.h"
#include "worker/features/recipe.h"

namespace shoal::data {

// Finds ids that are likely meant as others: 7.0, as tools write a column of integers once it has a
// gap; an accent that is a character of its own; or two spellings, in one file or in two, such as
// True and true. For one thread at a time.
class IdWatch {
 public:
  // `columns` are a file's first rows. Each column gets one warning at most, and a few in all.
  void observe(const Recipe& recipe, const Columns& columns, const Path& path, const Log& log);

 private:
  struct Spelling {
    std::string text;
    Path file;
  };
  struct Seen {
    std::map<std::string, Spelling> by_plain_form;
    bool has_warned = false;

    std::string doubt_of_spellings(std::span<const std::string_view> ids, const Path& path);
  };

  std::map<std::string, Seen> columns_;
  int warnings_ = 0;
};

}  // namespace shoal::data
