#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/file.h"
#include "ps/parameter_config.h"

namespace shoal::ps {

// What every server agrees on at one moment.
struct Contents {
  int64_t version = 0;  // Of a job: steps done, including aborted ones.
  std::vector<ParameterConfig> parameters;
  std::vector<ParameterState> states;  // One for each parameter.

  bool operator==(const Contents&) const = default;
};

// A server's file in a checkpoint's folder.
struct ListedFile {
  std::string name;
  uint64_t size = 0;
  uint64_t checksum = 0;  // Of its index, which has those of its data.
};

// A format 1 file has no index, so the manifest lists its sections.
struct PlainSection {
  int parameter = 0;
  int shard = 0;
  uint64_t rows = 0;
};

// What a checkpoint says about itself. docs/formats.md describes the files.
struct Manifest : Contents {
  std::string trainer_state;
  std::vector<ListedFile> files;                       // The oldest first.
  int64_t increments = 0;                              // Since the last full checkpoint.
  std::vector<std::vector<PlainSection>> plain_files;  // Format 1 only, by server rank.
};

// Throws IoError.
void write_manifest(const Path& checkpoint, const Manifest& manifest);
// Throws InputError naming the file.
Manifest read_manifest(const Path& checkpoint);

Path manifest_path(const Path& checkpoint);
std::string server_file_name(int server);

}  // namespace shoal::ps
