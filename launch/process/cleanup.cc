#include "launch/process/cleanup.h"

#include <fcntl.h>

#include <cstdlib>

#include "launch/process/spawn.h"

namespace shoal::launch {

Cleanup::Cleanup(std::vector<Path> paths) : paths_(std::move(paths)) {
  int ends[2];
  checked(::pipe2(ends, O_CLOEXEC), "create a pipe");
  const Descriptor input(ends[0]);
  lifeline_ = Descriptor(ends[1]);
  // `read` returns when the pipe's last writer is gone.
  Command command{.program = "/bin/sh",
                  .arguments = {"sh", "-c", R"(read -r _; command -p rm -rf -- "$@")", "cleanup"},
                  .input = input.get(),
                  .detached = true};
  command.arguments.insert(command.arguments.end(), paths_.begin(), paths_.end());
  shell_ = spawn(command);
}

Cleanup::~Cleanup() {
  std::error_code ignored;
  for (const Path& path : paths_) std::filesystem::remove_all(path, ignored);
  kill_and_reap(shell_);
}

Path make_socket_folder(const Path& preferred) {
  // A socket's path holds 107 bytes. The rest is for "/shoal-XXXXXX/" and a role's name.
  constexpr size_t kLongestParent = 70;
  std::error_code ignored;
  const bool usable = preferred.is_absolute() && preferred.native().size() <= kLongestParent &&
                      std::filesystem::is_directory(preferred, ignored);
  const Path parent = usable ? preferred : "/tmp";
  std::string path = parent / "shoal-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) {
    const std::string cause = last_system_error();
    throw IoError("cannot create a folder in {}: {}", parent.string(), cause);
  }
  return path;
}

void remove_partial_files(const Path& folder, pid_t process) {
  const std::string suffix = fmt::format(".{}.tmp", process);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().native().ends_with(suffix)) std::filesystem::remove(entry.path(), ignored);
  }
}

}  // namespace shoal::launch
