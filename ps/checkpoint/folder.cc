#include "ps/checkpoint/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <map>
#include <random>
#include <thread>
#include <utility>

#include "common/descriptor.h"
#include "common/error.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/server_file.h"
#include "ps/checkpoint/worker_file.h"

namespace shoal::ps {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kComplete = "step-";
constexpr std::string_view kPartial = ".partial-";
constexpr std::string_view kBase = "base-";

// The N of a name that is exactly `prefix` and N.
std::optional<int64_t> number_after(std::string_view prefix, const Path& path) {
  const std::string name = path.filename().string();
  if (!name.starts_with(prefix)) return std::nullopt;
  int64_t number = -1;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + prefix.size(), end, number);
  return parsed.ptr == end && number >= 0 ? std::optional(number) : std::nullopt;
}

std::vector<Path> list(const Path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    throw IoError("cannot list {}: {}", folder.string(), error.message());
  }
  return {begin(entries), end(entries)};
}

std::map<int64_t, Path> checkpoints_by_version(const Path& folder) {
  std::map<int64_t, Path> found;
  for (const Path& path : list(folder)) {
    if (const auto version = number_after(kComplete, path)) found.emplace(*version, path);
  }
  return found;
}

void remove_checkpoints(const Path& folder, const std::map<int64_t, Path>& by_step) {
  remove_partial_checkpoints(folder);  // One of them may have a name that is needed here.
  for (const auto& [step, path] : by_step) {
    rename_durably(path, folder / fmt::format("{}{}", kPartial, step));
  }
  remove_partial_checkpoints(folder);
}

// None if it cannot be opened.
Descriptor open_folder(const Path& folder) {
  return Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

void link_or_copy(const Path& from, const Path& to) {
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (!error) return;
  // Some file systems have no links.
  fs::copy_file(from, to, error);
  if (error) throw IoError("cannot copy {} to {}: {}", from.string(), to.string(), error.message());
  File::append(to).sync();
}

}  // namespace

// Tells a running save from a killed one, whose lock has gone with its process.
class FolderClaim {
 public:
  explicit FolderClaim(const Path& folder)
      : folder_(open_folder(folder)),
        refused_(::flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {}

  bool refused() const { return refused_; }

 private:
  Descriptor folder_;
  bool refused_;
};

namespace {

// Savers hold the folder itself while they start and while they take a number.
std::unique_ptr<FolderClaim> take_turn_in(const Path& folder) {
  using namespace std::chrono_literals;
  constexpr auto kPatience = 60s;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    if (auto claim = std::make_unique<FolderClaim>(folder); !claim->refused()) return claim;
    std::this_thread::sleep_for(1ms);
  }
  throw IoError("another process has kept {} locked for {} s", folder.string(), kPatience.count());
}

}  // namespace

std::vector<Path> list_checkpoints(const Path& folder) {
  const std::map<int64_t, Path> all = checkpoints_by_version(folder);
  std::vector<Path> paths;
  paths.reserve(all.size());
  for (auto it = all.rbegin(); it != all.rend(); ++it) paths.push_back(it->second);
  return paths;
}

std::optional<int64_t> latest_checkpoint_step(const Path& folder) {
  const std::map<int64_t, Path> all = checkpoints_by_version(folder);
  return all.empty() ? std::nullopt : std::optional(all.rbegin()->first);
}

std::optional<Path> latest_checkpoint(const Path& folder) {
  const std::map<int64_t, Path> all = checkpoints_by_version(folder);
  return all.empty() ? std::nullopt : std::optional(all.rbegin()->second);
}

std::optional<Path> checkpoint_at(const Path& folder, int64_t step) {
  const std::map<int64_t, Path> all = checkpoints_by_version(folder);
  return all.contains(step) ? std::optional(all.at(step)) : std::nullopt;
}

bool is_checkpoint(const Path& path) {
  std::error_code missing;
  return fs::exists(manifest_path(path), missing) ||
         fs::exists(path / server_file_name(0), missing) ||
         fs::exists(path / kWorkerFileName, missing);
}

Path find_checkpoint(const Path& path) {
  if (is_checkpoint(path)) return path;
  for (const Path& folder : {path, path / "checkpoints"}) {
    std::error_code missing;
    if (!fs::is_directory(folder, missing)) continue;
    if (const std::optional<Path> latest = latest_checkpoint(folder)) return *latest;
  }
  throw InputError("there is no checkpoint in {}", path.string());
}

void keep_latest_checkpoints(const Path& folder, int64_t count, std::optional<int64_t> spared) {
  std::map<int64_t, Path> old = checkpoints_by_version(folder);
  old.erase(std::prev(old.end(), std::min(count, std::ssize(old))), old.end());
  if (spared) old.erase(*spared);
  remove_checkpoints(folder, old);
}

void remove_checkpoint(const Path& folder, int64_t step) {
  if (const auto checkpoint = checkpoint_at(folder, step))
    remove_checkpoints(folder, {{step, *checkpoint}});
}

std::optional<Path> set_checkpoint_aside(const Path& checkpoint) {
  const Path folder = checkpoint.parent_path();
  const auto turn = take_turn_in(folder);
  std::error_code missing;
  if (!fs::exists(fs::symlink_status(checkpoint, missing))) return std::nullopt;
  const std::string name = "damaged-" + checkpoint.filename().string();
  Path aside = folder / name;
  for (int number = 2; fs::exists(aside, missing); ++number) {
    aside = folder / fmt::format("{}.{}", name, number);
  }
  rename_durably(checkpoint, aside);
  return aside;
}

void remove_partial_checkpoints(const Path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!number_after(kPartial, entry.path())) continue;
    const FolderClaim claim(entry.path());
    if (claim.refused()) continue;
    // It may be a checkpoint whose loss of its name is not durable yet. A failure to sync must not
    // keep a full disk full.
    if (const Descriptor parent = open_folder(folder)) ::fsync(parent.get());
    fs::remove_all(entry.path(), ignored);
  }
}

PendingCheckpoint::PendingCheckpoint(const Path& folder, int servers, int64_t increments)
    : folder_(folder),
      // A name of its own, in case a server is still writing for a save that was given up.
      path_(fs::absolute(folder) / fmt::format("{}{}", kPartial, std::random_device()())),
      servers_(servers),
      increments_(increments) {
  make_directories(folder);
  const auto turn = take_turn_in(folder);
  remove_partial_checkpoints(folder);
  if (const auto latest = increments > 0 ? latest_checkpoint(folder) : std::nullopt) {
    try {
      Manifest manifest = Checkpoint(*latest).manifest();
      if (manifest.increments < increments) base_ = std::move(manifest);
      base_path_ = *latest;
    } catch (const InputError&) {
      base_ = {};  // A full checkpoint makes up for one that has lost files.
    }
  }
  make_directories(path_);
  claim_ = std::make_unique<FolderClaim>(path_);
}

PendingCheckpoint::~PendingCheckpoint() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

SaveOrder PendingCheckpoint::order(int server) const {
  const std::string name = server_file_name(server);
  const auto base = std::ranges::find(base_.files, name, &ListedFile::name);
  return {(path_ / name).string(), base == base_.files.end() ? 0 : base->checksum, increments_ > 0};
}

Path PendingCheckpoint::worker_file() const { return path_ / kWorkerFileName; }

void PendingCheckpoint::add_worker_file(Manifest& manifest) const {
  const ServerFile file = ServerFile::open(worker_file());
  for (size_t id = manifest.parameters.size(); id < file.contents.parameters.size(); ++id) {
    manifest.parameters.push_back(file.contents.parameters[id]);
    manifest.states.push_back(file.contents.states[id]);
  }
  manifest.files.push_back(file.listing);
}

void PendingCheckpoint::link_base(Manifest& manifest) const {
  std::vector<ListedFile> files = base_.files;
  // It is always written whole.
  std::erase_if(files, [](const ListedFile& file) { return file.name == kWorkerFileName; });
  for (ListedFile& file : files) {
    const Path from = base_path_ / file.name;
    if (!file.name.starts_with(kBase)) {
      file.name = fmt::format("{}{}-{}", kBase, base_.increments, file.name);
    }
    link_or_copy(from, path_ / file.name);
  }
  manifest.files.insert(manifest.files.begin(), files.begin(), files.end());
  manifest.increments = base_.increments + 1;
}

void PendingCheckpoint::publish(const Path& target) {
  sync_directory(path_);
  std::error_code missing;
  if (!fs::exists(target, missing)) return rename_durably(path_, target);
  // A swap, so that at no moment is the step without a checkpoint.
  if (::renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) != 0) {
    const std::string cause = last_system_error();
    throw IoError("cannot replace {}: {}", target.string(), cause);
  }
  // The destructor may remove the replaced one only once the swap is durable.
  Path replaced = std::exchange(path_, {});
  sync_directory(folder_);
  path_ = std::move(replaced);
}

Path PendingCheckpoint::commit(std::optional<int64_t> step, std::string_view trainer_state) {
  Manifest manifest;
  Contents& contents = manifest;
  bool needs_base = false;
  for (int server = 0; server < servers_; ++server) {
    const Path path = path_ / server_file_name(server);
    if (!fs::exists(path)) {
      throw IoError("server {} wrote {}, but it is not here: every host must see that folder",
                    server, path.string());
    }
    const ServerFile file = ServerFile::open(path);
    if (server == 0) contents = file.contents;
    if (file.contents != contents) {
      throw Error("no checkpoint was saved, because servers 0 and {} wrote different versions",
                  server);
    }
    needs_base |= file.base != 0;
    manifest.files.push_back(file.listing);
  }
  if (fs::exists(worker_file())) add_worker_file(manifest);
  if (needs_base) link_base(manifest);
  const auto turn = take_turn_in(folder_);
  const std::optional<int64_t> latest = latest_checkpoint_step(folder_);
  manifest.version = step.value_or(latest.value_or(0) + 1);
  manifest.trainer_state = trainer_state;
  write_manifest(path_, manifest);
  Path target = folder_ / fmt::format("{}{}", kComplete, manifest.version);
  if (!latest) sync_parents(folder_);
  publish(target);
  claim_.reset();
  return target;
}

}  // namespace shoal::ps
