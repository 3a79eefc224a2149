#pragma once

#include <cstdint>
#include <vector>

namespace shoal::data {

// Which rows are kept for evaluation: one, drawn by the seed, from each run of 1 / share rows. So
// the share is exact, and the n-th row of either kind is found without a list of them.
class Holdout {
 public:
  // A share of 0 holds out nothing.
  Holdout(double share, uint64_t seed);

  bool contains(int64_t row) const;
  // The n-th row that is held out, and the n-th that is not.
  int64_t held_row(int64_t n) const;
  int64_t training_row(int64_t n) const;

 private:
  int64_t millionths_;
  uint64_t seed_;
};

// The rows that are shuffled together, in an amount of memory that suits rows of this size. It is
// the same for all ordinary rows, so that how a file was saved does not change the order.
int64_t window_rows_for(uint64_t row_bytes);

// A stretch of an epoch's order: place `begin + i` has the row `rows[shuffled[i]]`.
struct Window {
  int64_t begin = 0;
  std::vector<int64_t> rows;  // Runs of consecutive rows, for reading.
  std::vector<uint32_t> shuffled;

  int64_t end() const { return begin + static_cast<int64_t>(rows.size()); }
};

// An epoch permutes blocks of consecutive rows, then the rows within each window of blocks. A
// checkpoint's place in the data rests on these exact results.
struct ShuffledOrder {
  int64_t rows;
  int64_t window_rows;
  uint64_t seed;

  Window window_at(int64_t epoch, int64_t place) const;
};

}  // namespace shoal::data
