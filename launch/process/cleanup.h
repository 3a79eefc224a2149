#pragma once

#include <sys/types.h>

#include <vector>

#include "common/descriptor.h"
#include "common/file.h"

namespace shoal::launch {

// Removes files and folders on destruction, and also if this process is killed, as mpirun does to
// its ranks after Ctrl-C. For that it keeps a sleeping shell as a child.
class Cleanup {
 public:
  explicit Cleanup(std::vector<Path> paths);
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup();

 private:
  std::vector<Path> paths_;
  Descriptor lifeline_;
  pid_t shell_;
};

// Creates a folder that only this user can enter, with a path short enough for the sockets in it:
// under `preferred` if that allows, otherwise under /tmp. Throws IoError.
Path make_socket_folder(const Path& preferred);

// Removes what the AtomicFiles of a process that was cut short left directly in `folder`.
void remove_partial_files(const Path& folder, pid_t process);

}  // namespace shoal::launch
