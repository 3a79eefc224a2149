#pragma once

#include <cstdint>
#include <optional>

#include "common/file.h"
#include "ps/checkpoint/manifest.h"

namespace shoal::ps {

// The `step-N` in `folder` with the highest N. None if there is none, or no such folder.
std::optional<Path> latest_checkpoint(const Path& folder);

// Removes all but the `count` latest checkpoints. Each loses its name before its files, so none is
// ever seen in part. Throws IoError.
void keep_latest_checkpoints(const Path& folder, int64_t count);

// Removes what killed saves left in `folder`, as far as it can. No save may be running there.
void remove_partial_checkpoints(const Path& folder);

// A checkpoint being written, under a hidden name until `commit`. Destruction before that removes
// it. One at a time for a folder. Failures are IoError.
class PendingCheckpoint {
 public:
  // Also removes what a killed save left in `folder`.
  PendingCheckpoint(const Path& folder, int64_t version);
  PendingCheckpoint(const PendingCheckpoint&) = delete;
  PendingCheckpoint& operator=(const PendingCheckpoint&) = delete;
  ~PendingCheckpoint();

  // Where the servers write. Absolute, because their working folders may differ.
  const Path& path() const { return path_; }

  // Adds the manifest and makes the folder `step-N`, in place of one that exists. Returns its path.
  Path commit(const Manifest& manifest);

 private:
  Path target_;
  Path path_;
};

}  // namespace shoal::ps
