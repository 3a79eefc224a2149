#pragma once

#include <memory>
#include <vector>

#include "common/tensor_source.h"
#include "ps/checkpoint/section.h"

namespace shoal::ps {

// One parameter in a checkpoint's files. Once it is complete, any thread may read it. Everything
// throws as Region::read does.
class StoredParameter : public std::enable_shared_from_this<StoredParameter> {
 public:
  StoredParameter(ParameterConfig config, const Placement& placement)
      : config_(std::move(config)), placement_(placement) {}

  // The oldest first.
  void add(StoredSection section);
  // The first shard of a dense tensor or static table that lacks rows, if any.
  std::optional<int> incomplete_shard() const;

  const ParameterConfig& config() const { return config_; }
  const Placement& placement() const { return placement_; }
  // How many are stored. The slots of the others start afresh.
  int planes() const;
  // A whole section and its increments. A shard without rows may have none.
  const std::vector<StoredSection>& sections(int shard) const { return shards_[shard]; }

  // Whole, with its increments applied.
  ShardData read_shard(int shard, ShardParts parts) const;

  // These two are streamed, and keep the parameter alive. A dynamic table has a row for each of its
  // keys, whose order depends only on the set of keys.
  TensorSourcePtr plane(int plane) const;
  TensorSourcePtr keys() const;

 private:
  ParameterConfig config_;
  Placement placement_;
  std::array<std::vector<StoredSection>, kShardCount> shards_;
};

}  // namespace shoal::ps
