#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "common/descriptor.h"

namespace shoal {

using Path = std::filesystem::path;

// An owned descriptor of a file. Every failure names the path and the cause. `read_at` may be
// called from several threads.
class File {
 public:
  // Throws InputError: a file to read is one that the user named, and it must be a regular file.
  // That is an UnreadableError if the file may be there but cannot be opened.
  static File open(const Path& path);
  // These two throw IoError. `create` empties an existing file.
  static File create(const Path& path);
  static File append(const Path& path);

  const Path& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }
  uint64_t size() const;

  // Fills `out` or throws: InputError at the end of the file, otherwise IoError.
  void read_at(uint64_t offset, std::span<std::byte> out) const;
  // Unbuffered. Throws IoError.
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void sync();

 private:
  File(int descriptor, Path path) : descriptor_(descriptor), path_(std::move(path)) {}

  Descriptor descriptor_;
  Path path_;
};

// A file that appears whole at `commit` or not at all. Until then an earlier file at the path is
// untouched, and destruction removes what was written. A path that is a device or a pipe, such as
// /dev/stdout, is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  File& file() { return file_; }
  void commit();

 private:
  Path path_;
  bool pending_;
  File file_;
};

std::string read_file(const Path& path);
void write_file_atomically(const Path& path, std::string_view content);
// Removes what killed processes left of their AtomicFiles for `path`, as far as it can. None may be
// writing one now.
void remove_abandoned_files(const Path& path);

// Creates missing parents too. Throws IoError.
void make_directories(const Path& path);
// Renames a file or folder and syncs its parent, so the new name survives a power cut.
void rename_durably(const Path& from, const Path& to);
void sync_directory(const Path& path);
// Makes the names that lead to `path` survive a power cut, for folders that may be new.
void sync_parents(const Path& path);

}  // namespace shoal
