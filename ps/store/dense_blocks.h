#pragma once

#include <memory>
#include <vector>

#include "common/tensor.h"
#include "ps/store/parameter.h"

namespace shoal::ps {

// A server's blocks of a dense tensor, end to end.
class DenseBlocks final : public Parameter {
 public:
  DenseBlocks(const ParameterConfig& config, const Placement& placement, const ShardMap& owners,
              int server);

  // Shares the weights instead of copying them: no update writes to a buffer that a frame holds.
  net::Frame read(bool before_update) const;

  size_t value_count(size_t) const override { return size_; }
  void fill(RowRange rows, const float* values) override;
  ShardView shard(int shard) override;
  size_t begin_update(std::span<const Slice> slices, int threads) override;
  void update(size_t part, const UpdateRule& rule) override;

 private:
  size_t local_index(int64_t element) const;

  std::vector<RowRange> runs_;
  std::vector<size_t> run_starts_;  // The local index of each run.
  size_t size_ = 0;
  std::shared_ptr<Tensor> values_;
  std::shared_ptr<Tensor> old_values_;
  Tensor slots_;
  std::vector<const float*> gradients_;
};

}  // namespace shoal::ps
