#pragma once

#include <memory>
#include <vector>

#include "ps/store/parameter.h"

namespace shoal::ps {

// A server's blocks of a dense tensor, end to end. Frames and snapshots share its buffers instead
// of copying them: nothing writes to a buffer that someone else holds.
class DenseBlocks final : public Parameter {
 public:
  DenseBlocks(const ParameterConfig& config, const Placement& placement, const ShardMap& owners,
              int server, net::Allocator allocator);

  static int64_t bytes_for(const ParameterConfig& config, int64_t elements);

  net::Frame read(int buffer, bool before_update) const;

  int64_t row_count() const override { return static_cast<int64_t>(size_); }
  int64_t bytes() const override { return bytes_for(config(), row_count()); }
  void fill(RowRange rows, const float* values, int plane) override;
  void load(int shard, const ShardData& data) override;
  std::unique_ptr<PinnedParameter> pin(std::shared_ptr<Gate> gate, Mark since) override;

  size_t stage(std::span<const Slice> slices, bool assigns, int threads) override;
  void measure(size_t part) override;
  void add_squares(ShardSums& sums) const override;
  // The same for LAMB, whose trust ratio needs the norms of the weights and of their update.
  void measure_lamb(size_t part, const UpdateRule& rule);
  void add_lamb_squares(ShardSums& weights, ShardSums& updates) const;
  void open() override;
  void update(size_t part, const UpdateRule& rule) override;

 private:
  class Pinned;

  struct Buffer {
    net::Frame memory;
    std::span<float> floats;
  };
  using SharedBuffer = std::shared_ptr<Buffer>;

  // Elements of one shard, and the squared norms last measured over them.
  struct Block {
    size_t begin;
    size_t end;
    int shard;
    double gradient_squares = 0;
    LambSquares lamb_squares;
  };

  static SharedBuffer make_buffer(const net::Allocator& allocator, size_t count);
  static void unshare(SharedBuffer& buffer, const net::Allocator& allocator);

  size_t local_index(int64_t element) const;
  std::span<Block> blocks_of(size_t part);
  float* writable_plane(int plane);
  DenseUpdate operands(const Buffer& values) const;

  net::Allocator allocator_;
  std::vector<RowRange> runs_;
  std::vector<size_t> run_starts_;  // The local index of each run.
  std::vector<Block> blocks_;
  size_t size_ = 0;
  SharedBuffer values_;
  SharedBuffer old_values_;  // Null after an update in place.
  SharedBuffer slots_;

  // Of the staged update. At most one of the two has anything.
  std::vector<const float*> gradients_;
  std::span<const Slice> assignments_;
};

}  // namespace shoal::ps
