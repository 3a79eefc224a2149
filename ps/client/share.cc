#include "ps/client/share.h"

#include "common/optimizer/update_rule.h"

namespace shoal::ps {
namespace {

// Checked while the copy still has them in the first-level cache.
constexpr size_t kCheckedFloats = 4096;

}  // namespace

Share::Share(std::vector<RowRange> runs) : runs_(std::move(runs)) {
  starts_.reserve(runs_.size());
  for (const RowRange& run : runs_) starts_.push_back(std::exchange(rows_, rows_ + run.size()));
}

Share Share::of_places(std::vector<int64_t> places) {
  Share share;
  share.rows_ = std::ssize(places);
  share.places_ = std::move(places);
  return share;
}

std::vector<int64_t> Share::count_before(std::span<const int64_t> places) const {
  // A share of keys that has a run has all of them.
  std::vector<int64_t> counts(places.begin(), places.end());
  if (!runs_.empty()) return counts;
  int64_t passed = 0;
  for (int64_t& count : counts) {
    while (passed < rows_ && places_[passed] < count) ++passed;
    count = passed;
  }
  return counts;
}

std::optional<net::Frame> Share::pack_finite(std::span<const float> all, size_t width,
                                             const Packing& packing) const {
  if (packing.lender && runs_.size() == 1) {
    const std::span<const float> piece = all.subspan(runs_[0].begin * width, rows_ * width);
    if (!all_finite(piece)) return std::nullopt;
    return net::Frame(std::as_bytes(piece), packing.lender);
  }
  auto [frame, packed] = net::Frame::allocate<float>(rows_ * width, packing.allocator);
  for (size_t begin = 0; begin < packed.size(); begin += kCheckedFloats) {
    const size_t end = std::min(packed.size(), begin + kCheckedFloats);
    for_each_piece(width, begin, end, [&](size_t at, size_t packed_at, size_t size) {
      std::copy_n(&all[at], size, &packed[packed_at]);
    });
    if (!all_finite(packed.subspan(begin, end - begin))) return std::nullopt;
  }
  return std::move(frame);
}

void Share::scatter(std::span<const float> packed, size_t offset, size_t width,
                    std::span<float> all) const {
  for_each_piece(width, offset, offset + packed.size(),
                 [&](size_t at, size_t packed_at, size_t size) {
                   std::copy_n(&packed[packed_at - offset], size, &all[at]);
                 });
}

}  // namespace shoal::ps
