#include "ps/store/dense_blocks.h"

#include <functional>

#include "common/prefetch.h"

namespace shoal::ps {
namespace {

constexpr size_t kPartBlocks = 32;

// Vectors that straddle cache lines slow the optimizers down.
std::shared_ptr<void> allocate_aligned(size_t bytes) {
  static constexpr std::align_val_t kCacheLine{kCacheLineBytes};
  return {::operator new(bytes, kCacheLine),
          [](void* memory) { ::operator delete(memory, kCacheLine); }};
}

template <typename T>
bool is_sole_owner(const std::shared_ptr<T>& shared) {
  if (shared.use_count() != 1) return false;
  // Changing the count orders our writes after the reads of the thread that let go last.
  std::shared_ptr<T>(shared).reset();
  return true;
}

}  // namespace

class DenseBlocks::Pinned final : public PinnedParameter {
 public:
  Pinned(std::shared_ptr<const DenseBlocks> dense, bool changed)
      : dense_(std::move(dense)),
        values_(changed ? dense_->values_ : nullptr),
        slots_(changed ? dense_->slots_ : nullptr) {}

  ShardData take(int shard) override {
    if (!values_) return {.whole = false};
    const Placement& placement = dense_->placement();
    ShardData data;
    data.planes.resize(plane_count(dense_->config()));
    for (size_t plane = 0; plane < data.planes.size(); ++plane) {
      const float* floats =
          plane == 0 ? values_->floats.data() : slots_->floats.data() + (plane - 1) * dense_->size_;
      std::vector<float>& out = data.planes[plane];
      out.reserve(placement.rows_before(shard, placement.rows()));
      placement.for_each_run(shard, {0, placement.rows()}, [&](RowRange run) {
        const float* first = floats + dense_->local_index(run.begin);
        out.insert(out.end(), first, first + run.size());
      });
    }
    return data;
  }

 private:
  std::shared_ptr<const DenseBlocks> dense_;  // For what never changes about it.
  SharedBuffer values_;
  SharedBuffer slots_;
};

DenseBlocks::DenseBlocks(const ParameterConfig& config, const Placement& placement,
                         const ShardMap& owners, int server, net::Allocator allocator)
    : Parameter(config, placement),
      allocator_(std::move(allocator)),
      runs_(placement.runs_on(owners, server, {0, placement.rows()})) {
  for (const RowRange& run : runs_) {
    run_starts_.push_back(size_);
    for (int64_t row = run.begin; row < run.end; row = placement.block_end(row)) {
      const size_t count = std::min(placement.block_end(row), run.end) - row;
      blocks_.push_back({size_, size_ + count, placement.shard_of(row)});
      size_ += count;
    }
  }
  values_ = make_buffer(allocator_, size_);
  std::ranges::fill(values_->floats, 0.0F);
  const size_t slots = plane_count(config) - 1;
  slots_ = make_buffer({}, slots * size_);
  for (size_t slot = 0; slot < slots; ++slot) {
    std::ranges::fill(slots_->floats.subspan(slot * size_, size_),
                      initial_slot_value(config.optimizer, slot));
  }
}

int64_t DenseBlocks::bytes_for(const ParameterConfig& config, int64_t elements) {
  return elements * (plane_count(config) + 1) * int64_t{sizeof(float)};
}

DenseBlocks::SharedBuffer DenseBlocks::make_buffer(const net::Allocator& allocator, size_t count) {
  const auto [frame, floats] =
      net::Frame::allocate<float>(count, allocator ? allocator : allocate_aligned);
  return std::make_shared<Buffer>(frame, floats);
}

void DenseBlocks::unshare(SharedBuffer& buffer, const net::Allocator& allocator) {
  if (is_sole_owner(buffer)) return;
  SharedBuffer copy = make_buffer(allocator, buffer->floats.size());
  std::ranges::copy(buffer->floats, copy->floats.begin());
  buffer = std::move(copy);
}

size_t DenseBlocks::local_index(int64_t element) const {
  const auto run = std::ranges::upper_bound(runs_, element, {}, &RowRange::begin) - 1;
  return run_starts_[run - runs_.begin()] + (element - run->begin);
}

net::Frame DenseBlocks::read(int buffer, bool before_update) const {
  if (buffer == kValueBuffer) {
    const SharedBuffer& values = before_update ? old_values_ : values_;
    return {values->memory.bytes(), values};
  }
  const auto [frame, out] = net::Frame::allocate<float>(size_, allocator_);
  if (buffer > kValueBuffer) {
    std::ranges::copy(slots_->floats.subspan((buffer - 1) * size_, size_), out.begin());
    return frame;
  }
  std::ranges::fill(out, 0.0F);
  if (buffer == kGradientBuffer) {
    for (const Slice& slice : gradient().slices) {
      std::ranges::transform(out, slice.values.as<float>(), out.begin(), std::plus());
    }
    for (float& sum : out) sum *= gradient().scale;
  }
  return frame;
}

float* DenseBlocks::writable_plane(int plane) {
  if (plane == kValueBuffer) {
    unshare(values_, allocator_);
    return values_->floats.data();
  }
  unshare(slots_, {});
  return slots_->floats.data() + (plane - 1) * size_;
}

void DenseBlocks::fill(RowRange rows, const float* values, int plane) {
  std::copy_n(values, rows.size(), writable_plane(plane) + local_index(rows.begin));
}

void DenseBlocks::load(int shard, const ShardData& data) {
  if (!data.whole && data.planes.empty()) return;
  check_planes(shard, data, placement().rows_before(shard, placement().rows()));
  for (int plane = 0; plane < plane_count(config()); ++plane) {
    size_t done = 0;
    placement().for_each_run(shard, {0, placement().rows()}, [&](RowRange run) {
      if (plane < std::ssize(data.planes)) {
        fill(run, &data.planes[plane][done], plane);
      } else {
        std::fill_n(writable_plane(plane) + local_index(run.begin), run.size(),
                    initial_slot_value(config().optimizer, plane - 1));
      }
      done += run.size();
    });
  }
}

std::unique_ptr<PinnedParameter> DenseBlocks::pin(std::shared_ptr<Gate>, Mark since) {
  return std::make_unique<Pinned>(std::static_pointer_cast<DenseBlocks>(shared_from_this()),
                                  !since || *since != state().version);
}

size_t DenseBlocks::stage(std::span<const Slice> slices, bool assigns, int) {
  gradients_.clear();
  assignments_ = assigns ? slices : std::span<const Slice>();
  if (!assigns) {
    for (const Slice& slice : slices) gradients_.push_back(slice.values.as<float>().data());
  }
  return (blocks_.size() + kPartBlocks - 1) / kPartBlocks;
}

std::span<DenseBlocks::Block> DenseBlocks::blocks_of(size_t part) {
  const size_t first = part * kPartBlocks;
  return std::span(blocks_).subspan(first, std::min(kPartBlocks, blocks_.size() - first));
}

DenseUpdate DenseBlocks::operands(const Buffer& values) const {
  return {.gradients = gradients_,
          .values = values.floats.data(),
          .new_values = values_->floats.data(),
          .slots = slots_->floats.data(),
          .slot_stride = size_};
}

void DenseBlocks::measure(size_t part) {
  for (Block& block : blocks_of(part)) {
    block.gradient_squares =
        gradients_.empty() ? 0 : squared_norm_of_sum(gradients_, block.begin, block.end);
  }
}

void DenseBlocks::add_squares(ShardSums& sums) const {
  for (const Block& block : blocks_) sums[block.shard] += block.gradient_squares;
}

void DenseBlocks::measure_lamb(size_t part, const UpdateRule& rule) {
  for (Block& block : blocks_of(part)) {
    block.lamb_squares = gradients_.empty()
                             ? LambSquares()
                             : rule.measure(operands(*values_), block.begin, block.end);
  }
}

void DenseBlocks::add_lamb_squares(ShardSums& weights, ShardSums& updates) const {
  for (const Block& block : blocks_) {
    weights[block.shard] += block.lamb_squares.weights;
    updates[block.shard] += block.lamb_squares.update;
  }
}

void DenseBlocks::open() {
  if (!keeps_previous() && is_sole_owner(values_)) {
    old_values_.reset();
  } else {
    std::swap(values_, old_values_);
    if (!is_sole_owner(values_)) values_ = make_buffer(allocator_, size_);
  }
  unshare(slots_, {});
}

void DenseBlocks::update(size_t part, const UpdateRule& rule) {
  const Buffer& before = old_values_ ? *old_values_ : *values_;
  const size_t begin = blocks_of(part).front().begin;
  const size_t end = blocks_of(part).back().end;
  if (!gradients_.empty()) {
    rule.apply(operands(before), begin, end);
    return;
  }
  const float* values = before.floats.data();
  for (const Slice& assignment : assignments_) {
    const float* given = assignment.values.as<float>().data();
    const int buffer = assignment.of.buffer;
    if (buffer == kValueBuffer) values = given;
    if (buffer > kValueBuffer) {
      std::copy(given + begin, given + end, &slots_->floats[(buffer - 1) * size_ + begin]);
    }
  }
  if (values == values_->floats.data()) return;
  std::copy(values + begin, values + end, &values_->floats[begin]);
}

}  // namespace shoal::ps
