#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "common/file.h"
#include "common/tensor_source.h"
#include "ps/checkpoint/folder.h"
#include "ps/checkpoint/manifest.h"

namespace shoal::ps {

// Where a section lies. It has no file if it has no rows.
struct StoredShard {
  std::shared_ptr<const File> file;
  int64_t rows = 0;
  uint64_t keys_offset = 0;    // Of a dynamic table's keys.
  uint64_t values_offset = 0;  // Of the weights, which each slot follows.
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

  // Throws InputError unless training can go on from here with `layout`: the same parameters in the
  // same order, with the same optimizer slots. Options such as the learning rate may differ.
  void require_match(const Layout& layout) const;

  // By shard.
  const std::vector<StoredShard>& shards(int parameter) const { return shards_[parameter]; }

 private:
  void open_server_file(int server);
  int find(std::string_view name) const;

  Path folder_;
  Manifest manifest_;
  Layout layout_;
  std::vector<std::vector<StoredShard>> shards_;
};

}  // namespace shoal::ps
