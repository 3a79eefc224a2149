#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/net/channel.h"
#include "ps/layout.h"

namespace shoal::ps {

// How frames for one server are made.
struct Packing {
  net::Allocator allocator{};
  // If set, values that lie in one piece are sent from where they are, in this owner's name.
  std::shared_ptr<const void> lender{};
};

// The rows of a caller's buffer that go to one server, in order: the elements of a dense tensor, or
// places in a list of keys.
class Share {
 public:
  Share() = default;
  explicit Share(std::vector<RowRange> runs);
  static Share of_places(std::vector<int64_t> places);

  int64_t rows() const { return rows_; }
  // How many of them come before each of the rising `places`.
  std::vector<int64_t> count_before(std::span<const int64_t> places) const;

  // Copies the rows end to end. `all` starts at row `first_row`.
  template <typename T>
  net::Frame pack(std::span<const T> all, size_t width, const net::Allocator& allocator,
                  int64_t first_row = 0) const {
    if (all.empty()) return {};
    auto [frame, packed] = net::Frame::allocate<T>(rows_ * width, allocator);
    for_each_piece(width, 0, packed.size(), [&](size_t at, size_t packed_at, size_t size) {
      std::copy_n(&all[at - first_row * width], size, &packed[packed_at]);
    });
    return std::move(frame);
  }
  // The same, or nothing if a value is not finite.
  std::optional<net::Frame> pack_finite(std::span<const float> all, size_t width,
                                        const Packing& packing) const;
  // The inverse of `pack`, for the values from `offset` on.
  void scatter(std::span<const float> packed, size_t offset, size_t width,
               std::span<float> all) const;

 private:
  // Calls `visit(place in the buffer, place when packed, size)` for packed elements in [begin,
  // end).
  template <typename Visit>
  void for_each_piece(size_t width, size_t begin, size_t end, const Visit& visit) const {
    if (begin >= end) return;
    const auto first_row = static_cast<int64_t>(begin / width);
    if (runs_.empty()) {
      for (size_t row = first_row, skip = begin % width; begin < end; ++row, skip = 0) {
        const size_t size = std::min(width - skip, end - begin);
        visit(places_[row] * width + skip, begin, size);
        begin += size;
      }
      return;
    }
    for (size_t i = std::ranges::upper_bound(starts_, first_row) - starts_.begin() - 1; begin < end;
         ++i) {
      const size_t skip = begin - starts_[i] * width;
      const size_t size = std::min(runs_[i].size() * width - skip, end - begin);
      visit(runs_[i].begin * width + skip, begin, size);
      begin += size;
    }
  }

  int64_t rows_ = 0;
  // Either runs, with the packed row at which each starts, or single places.
  std::vector<RowRange> runs_;
  std::vector<int64_t> starts_;
  std::vector<int64_t> places_;
};

}  // namespace shoal::ps
