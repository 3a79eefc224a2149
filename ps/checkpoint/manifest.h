#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "common/file.h"
#include "ps/layout.h"

namespace shoal::ps {

// What a checkpoint says about itself. docs/formats.md describes the files.
struct Manifest {
  int64_t version = 0;          // Steps done, including aborted ones.
  int64_t optimizer_steps = 0;  // Steps committed.
  std::string trainer_state;
  std::vector<ParameterConfig> parameters;
  std::vector<std::vector<Section>> files;  // By the rank of the server that wrote them.
};

// Throws IoError.
void write_manifest(const Path& checkpoint, const Manifest& manifest);
// Throws InputError naming the file.
Manifest read_manifest(const Path& checkpoint);

Path manifest_path(const Path& checkpoint);
Path server_file_path(const Path& checkpoint, int server);

// The first bytes of both kinds of file.
struct FileHeader {
  std::array<char, 8> magic;
  uint64_t format = 1;
  uint64_t tag = 0;  // The manifest's checksum, or the version in a server's file.

  bool operator==(const FileHeader&) const = default;
};

inline FileHeader server_file_header(int64_t version) {
  return {.magic = {'S', 'H', 'O', 'A', 'L', 'S', 'R', 'V'}, .tag = static_cast<uint64_t>(version)};
}

}  // namespace shoal::ps
