#include "launch/cluster/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <nlohmann/json.hpp>

namespace shoal::launch {

RunLock::RunLock(const Path& folder) {
  std::error_code error;
  for (Path path = folder; path.has_relative_path() && !std::filesystem::exists(path, error);
       path = path.parent_path()) {
    created_.push_back(path);
  }
  std::filesystem::create_directories(folder, error);
  if (error) {
    remove_empty_folders();
    const std::string message =
        fmt::format("cannot create the run folder {}: {}", folder.string(), error.message());
    if (error == std::errc::no_space_on_device) throw IoError(message);
    throw InputError(message);
  }
  // Locking the folder itself leaves no file behind.
  const std::string action = fmt::format("lock {}", folder.string());
  lock_ = Descriptor(checked(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), action));
  const int result = ::flock(lock_.get(), LOCK_EX | LOCK_NB);
  if (result != 0 && errno == EWOULDBLOCK) {
    throw InputError("{} is in use by another job: wait for it, or choose another --output",
                     folder.string());
  }
  checked(result, action);
}

void RunLock::remove_empty_folders() {
  for (const Path& path : created_) ::rmdir(path.c_str());
}

Path cluster_file(const Path& run_folder) { return run_folder / "cluster.json"; }

void write_cluster_file(const Path& run_folder, std::string_view address,
                        std::span<const Process> processes) {
  using nlohmann::json;
  json list = json::array();
  for (const Process& process : processes) {
    list.push_back({{"role", format_as(process.role)},
                    {"rank", process.rank},
                    {"host", process.host},
                    {"pid", process.pid}});
  }
  const json content{{"version", 1}, {"address", address}, {"processes", list}};
  write_file_atomically(cluster_file(run_folder),
                        content.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
}

}  // namespace shoal::launch
