#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/file.h"
#include "ps/checkpoint/manifest.h"
#include "ps/checkpoint/save_order.h"

namespace shoal::ps {

// Every `step-N` in `folder`, whole or not, the highest N first. None if there is no such folder.
std::vector<Path> list_checkpoints(const Path& folder);
// The first of those.
std::optional<Path> latest_checkpoint(const Path& folder);
std::optional<int64_t> latest_checkpoint_step(const Path& folder);
std::optional<Path> checkpoint_at(const Path& folder, int64_t step);

// `path` itself if it is a checkpoint, or else the latest in it or in its `checkpoints` folder.
// Throws InputError if there is none.
Path find_checkpoint(const Path& path);
// Also true of a `step-N` that has lost its manifest.
bool is_checkpoint(const Path& path);

// Removes all but the `count` latest checkpoints and that of the step `spared`. Each loses its name
// before its files, so none is ever seen in part. Throws IoError.
void keep_latest_checkpoints(const Path& folder, int64_t count, std::optional<int64_t> spared = {});
// Removes one in the same way, if it is there.
void remove_checkpoint(const Path& folder, int64_t step);

// Renames `step-N` to `damaged-step-N`, or a numbered name if that is taken, which nothing reads or
// removes. Returns the new path, or none if the checkpoint has gone. Throws IoError.
std::optional<Path> set_checkpoint_aside(const Path& checkpoint);

// Removes what killed saves left in `folder`, as far as it can, and leaves running ones alone.
void remove_partial_checkpoints(const Path& folder);

class FolderClaim;

// A checkpoint being written, under a hidden name until `commit`. Destruction before that removes
// it. Failures are IoError.
class PendingCheckpoint {
 public:
  // Also removes what a killed save left in `folder`. Up to `increments` checkpoints in a row hold
  // only what changed since the one before.
  PendingCheckpoint(const Path& folder, int servers, int64_t increments = 0);
  PendingCheckpoint(const PendingCheckpoint&) = delete;
  PendingCheckpoint& operator=(const PendingCheckpoint&) = delete;
  ~PendingCheckpoint();

  SaveOrder order(int server) const;
  // Where to write the parameters that a job's workers keep, if there are any.
  Path worker_file() const;

  // Once every server has written its file: adds the manifest, links the files that those build on,
  // and makes the folder `step-N`, in place of one that exists. Returns its path. Without a
  // `step`, N is one more than the folder's highest.
  Path commit(std::optional<int64_t> step, std::string_view trainer_state);

 private:
  void add_worker_file(Manifest& manifest) const;
  void link_base(Manifest& manifest) const;
  void publish(const Path& target);

  Path folder_;
  Path path_;
  std::unique_ptr<FolderClaim> claim_;
  int servers_;
  int64_t increments_;
  Path base_path_;
  Manifest base_;  // Without files, unless this checkpoint may build on it.
};

}  // namespace shoal::ps
