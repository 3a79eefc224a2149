#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/log.h"

namespace shoal::ps {

struct CheckpointSurvey {
  struct Damaged {
    Path checkpoint;
    std::string cause;
  };
  std::optional<Path> whole;     // The latest whose checksums all hold.
  std::vector<Damaged> damaged;  // Those after it, the latest first.

  // Throws InputError if there are checkpoints in `folder`, and none is whole.
  void require_usable(const Path& folder) const;
};

// Reads checkpoints from the latest back to a whole one, and changes nothing. Throws
// UnreadableError.
CheckpointSurvey survey_checkpoints(const Path& folder);

// The checkpoint in `folder` that a job goes on from: the latest whose checksums all hold, which
// takes reading it once. None if the folder has no checkpoint, or does not exist.
//
// Each later one is named in a warning and renamed `damaged-step-N`, so that `latest_checkpoint`
// then gives the same answer. What killed saves left is removed. Several processes may call this at
// once, but none may be committing a checkpoint to the folder meanwhile.
//
// Throws InputError, and renames nothing, if every checkpoint is damaged, or if one may be whole
// but cannot be read here: see UnreadableError. Throws IoError if the folder cannot be changed.
std::optional<Path> latest_whole_checkpoint(const Path& folder, const Log& log);

// Reads one checkpoint, and does the same to it if it is damaged. Throws as above.
void set_aside_if_damaged(const Path& checkpoint, const Log& log);

}  // namespace shoal::ps
