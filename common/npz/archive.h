#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/npz/array_reader.h"

struct zip;

namespace shoal {

// An open .npz file, for reading arrays piece by piece. One thread at a time may use it and its
// readers. Failures are InputErrors that name the file and the array.
class NpzArchive {
 public:
  explicit NpzArchive(const Path& path);

  // In the file's order, without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  // The reader must not outlive the archive.
  ArrayReader open(const std::string& name) const;

 private:
  Path path_;
  std::FILE* stream_ = nullptr;  // Owned by `zip_`.
  std::shared_ptr<zip> zip_;
  std::vector<std::string> names_;
  std::vector<uint64_t> entries_;
};

}  // namespace shoal
