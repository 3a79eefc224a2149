#include "common/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "common/error.h"

namespace shoal {
namespace {

[[noreturn]] void fail(std::string_view action, const Path& path) {
  const std::string cause = last_system_error();
  throw IoError("cannot {} {}: {}", action, path.string(), cause);
}

int open_for_writing(const Path& path, int flags) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) fail("write", path);
  return descriptor;
}

bool is_replaceable(const Path& path) {
  std::error_code missing;
  return !std::filesystem::is_other(path, missing) && !std::filesystem::is_symlink(path, missing);
}

dev_t device_of(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) fail("read", path);
  return status.st_dev;
}

}  // namespace

File File::open(const Path& path) {
  // O_NONBLOCK keeps a named pipe from blocking here; it has no effect on regular files.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    const bool is_missing = errno == ENOENT || errno == ENOTDIR;
    const std::string cause = last_system_error();
    const std::string message = fmt::format("cannot read {}: {}", path.string(), cause);
    if (is_missing) throw InputError(message);
    throw UnreadableError(message);
  }
  File file(descriptor, path);
  struct stat status{};
  if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError("cannot read {}: it is not a regular file", path.string());
  }
  return file;
}

File File::create(const Path& path) { return {open_for_writing(path, O_TRUNC), path}; }

File File::append(const Path& path) { return {open_for_writing(path, O_APPEND), path}; }

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) fail("read", path_);
  return status.st_size;
}

void File::read_at(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("read", path_);
    if (count == 0) throw InputError("{} is truncated: it has no byte {}", path_.string(), offset);
    offset += count;
    out = out.subspan(count);
  }
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", path_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  if (::fsync(descriptor()) != 0) fail("write", path_);
}

AtomicFile::AtomicFile(const Path& path)
    : path_(path),
      pending_(is_replaceable(path)),
      file_(File::create(pending_ ? Path(fmt::format("{}.{}.tmp", path.string(), ::getpid()))
                                  : path)) {}

AtomicFile::~AtomicFile() {
  if (pending_) ::unlink(file_.path().c_str());
}

void AtomicFile::commit() {
  if (!pending_) return;
  file_.sync();
  rename_durably(file_.path(), path_);
  pending_ = false;
}

std::string read_file(const Path& path) {
  const File file = File::open(path);
  std::string content(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(content)));
  return content;
}

void write_file_atomically(const Path& path, std::string_view content) {
  AtomicFile out(path);
  out.file().write(content);
  out.commit();
}

void remove_abandoned_files(const Path& path) {
  const std::string prefix = path.filename().string() + '.';
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    const std::string name = entry.path().stem().string();
    if (entry.path().extension() == ".tmp" && name.starts_with(prefix) &&
        name.size() > prefix.size() &&
        name.find_first_not_of("0123456789", prefix.size()) == std::string::npos) {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
}

void make_directories(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw IoError("cannot create folder {}: {}", path.string(), error.message());
}

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail("write", to);
  sync_directory(std::filesystem::absolute(to).parent_path());
}

void sync_directory(const Path& path) {
  const Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || ::fsync(folder.get()) != 0) fail("sync", path);
}

void sync_parents(const Path& path) {
  std::error_code error;
  Path folder = std::filesystem::canonical(path, error);
  if (error) throw IoError("cannot sync {}: {}", path.string(), error.message());
  while (folder.has_relative_path()) {
    folder = folder.parent_path();
    // No name in such a folder is of our making, nor in any above it.
    if (::access(folder.c_str(), R_OK | W_OK) != 0) return;
    if (device_of(folder) != device_of(path)) return;
    sync_directory(folder);
  }
}

}  // namespace shoal
