#include "ps/store/dense_blocks.h"

#include <atomic>

namespace shoal::ps {
namespace {

constexpr size_t kPartElements = size_t{32} << 10;

float* floats(const Tensor& tensor) { return tensor.values<float>().data(); }

}  // namespace

DenseBlocks::DenseBlocks(const ParameterConfig& config, const Placement& placement,
                         const ShardMap& owners, int server)
    : Parameter(config, placement),
      runs_(placement.runs_on(owners, server, {0, placement.rows()})) {
  for (const RowRange& run : runs_) {
    run_starts_.push_back(size_);
    size_ += run.size();
  }
  const auto size = static_cast<int64_t>(size_);
  values_ = std::make_shared<Tensor>(Tensor::zeros(DType::kFloat32, {size}));
  slots_ = Tensor(DType::kFloat32, {std::ssize(slot_names(config.optimizer)), size});
  for (int64_t slot = 0; slot < slots_.shape()[0]; ++slot) {
    std::fill_n(floats(slots_) + slot * size, size, initial_slot_value(config.optimizer, slot));
  }
}

net::Frame DenseBlocks::read(bool before_update) const {
  const std::shared_ptr<Tensor>& values = before_update ? old_values_ : values_;
  return {values->bytes(), values};
}

size_t DenseBlocks::local_index(int64_t element) const {
  const auto run = std::ranges::upper_bound(runs_, element, {}, &RowRange::begin) - 1;
  return run_starts_[run - runs_.begin()] + (element - run->begin);
}

void DenseBlocks::fill(RowRange rows, const float* values) {
  std::copy_n(values, rows.size(), floats(*values_) + local_index(rows.begin));
}

ShardView DenseBlocks::shard(int shard) {
  ShardView view{.slot_stride = size_};
  placement().for_each_run(shard, {0, placement().rows()}, [&](RowRange run) {
    const size_t at = local_index(run.begin);
    view.pieces.push_back({floats(*values_) + at, slots_.size() > 0 ? floats(slots_) + at : nullptr,
                           static_cast<size_t>(run.size())});
  });
  return view;
}

size_t DenseBlocks::begin_update(std::span<const Slice> slices, int) {
  gradients_.clear();
  for (const Slice& slice : slices) gradients_.push_back(slice.values.data());
  std::swap(values_, old_values_);
  if (values_.use_count() == 1) {
    // Orders our writes after the reads of the socket thread that let the last frame go.
    std::atomic_thread_fence(std::memory_order_acquire);
  } else {
    values_ = std::make_shared<Tensor>(DType::kFloat32, old_values_->shape());
  }
  return (size_ + kPartElements - 1) / kPartElements;
}

void DenseBlocks::update(size_t part, const UpdateRule& rule) {
  rule.apply({.gradients = gradients_,
              .values = floats(*old_values_),
              .new_values = floats(*values_),
              .slots = floats(slots_),
              .slot_stride = size_},
             part * kPartElements, std::min(size_, (part + 1) * kPartElements));
}

}  // namespace shoal::ps
