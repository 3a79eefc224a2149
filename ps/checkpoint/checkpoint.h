#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/file.h"
#include "common/tensor_source.h"
#include "ps/parameter_config.h"

namespace shoal::ps {

// What a checkpoint says about itself.
struct Manifest {
  int64_t version = 0;          // Steps done, including aborted ones.
  int64_t optimizer_steps = 0;  // Steps committed.
  std::string trainer_state;
  std::vector<ParameterConfig> parameters;
  // The size of each server's file.
  std::vector<uint64_t> file_bytes;
};

// The `step-N` in `folder` with the highest N. None if there is none, or no such folder.
std::optional<Path> latest_checkpoint(const Path& folder);

// Records of one shard of one parameter, as a range of a server's file.
struct StoredShard {
  std::shared_ptr<const File> file;
  uint64_t offset = 0;
  int64_t records = 0;
};

// One `step-N` folder, read without any server. Immutable; any thread may use it, and the sources
// that it returns may outlive it.
class Checkpoint {
 public:
  // Throws InputError naming a file that is missing, truncated, damaged or of a newer format.
  explicit Checkpoint(const Path& folder);

  const Manifest& manifest() const { return manifest_; }

  // The weights, streamed. A dynamic table has one row for each of its keys, in their order.
  // These two throw InputError for an unknown name.
  TensorSourcePtr values(std::string_view name) const;
  // The int64 keys of a dynamic table, in an order that depends only on the set of keys.
  TensorSourcePtr keys(std::string_view name) const;

  // The id in this checkpoint of the parameter `name`.
  int find(std::string_view name) const;
  // By shard.
  const std::vector<StoredShard>& shards(int parameter) const { return shards_[parameter]; }

 private:
  Path folder_;
  Manifest manifest_;
  std::vector<std::vector<StoredShard>> shards_;
};

}  // namespace shoal::ps
