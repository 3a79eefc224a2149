#include "trainer/data/order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "common/random.h"

namespace shoal::data {
namespace {

constexpr int64_t kMillion = 1'000'000;
constexpr int64_t kBlocksInWindow = 1024;
constexpr uint64_t kWindowBytes = 32 << 20;
constexpr uint64_t kOrdinaryRowBytes = 512;

// Keep these draws apart from each other, and from others that use the job's seed.
constexpr uint64_t kHoldoutStream = 0x686f6c646f7574;
constexpr uint64_t kOrderStream = 0x6f72646572;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A permutation of [0, count) that takes no memory: a Feistel network over the next power of four,
// applied until the result is in range.
int64_t permuted(int64_t index, int64_t count, uint64_t key) {
  const auto half = (std::bit_width(static_cast<uint64_t>(count)) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t value = index;
  do {
    for (uint64_t round = 0; round < 6; ++round) {
      const uint64_t low = value & mask;
      value = low << half | ((value >> half) ^ (random_bits(key + round, low) & mask));
    }
  } while (value >= static_cast<uint64_t>(count));
  return static_cast<int64_t>(value);
}

}  // namespace

Holdout::Holdout(double share, uint64_t seed)
    : millionths_(std::llround(share * kMillion)), seed_(random_bits(seed, kHoldoutStream)) {}

int64_t Holdout::held_row(int64_t n) const {
  const int64_t begin = divide_up(n * kMillion, millionths_);
  const int64_t end = divide_up((n + 1) * kMillion, millionths_);
  return begin + static_cast<int64_t>(random_bits(seed_, n) % (end - begin));
}

bool Holdout::contains(int64_t row) const {
  return millionths_ > 0 && held_row(row * millionths_ / kMillion) == row;
}

int64_t Holdout::training_row(int64_t n) const {
  if (millionths_ == 0) return n;
  const int64_t run = n * millionths_ / (kMillion - millionths_);
  return n + run + (held_row(run) <= n + run);
}

int64_t window_rows_for(uint64_t row_bytes) {
  const uint64_t rounded = std::bit_ceil(std::max(row_bytes, kOrdinaryRowBytes));
  return static_cast<int64_t>(std::max<uint64_t>(kWindowBytes / rounded, 1));
}

Window ShuffledOrder::window_at(int64_t epoch, int64_t place) const {
  const uint64_t key = random_bits(random_bits(seed, kOrderStream), epoch);
  const int64_t block_rows = std::max<int64_t>(window_rows / kBlocksInWindow, 1);
  const int64_t blocks = divide_up(rows, block_rows);
  // Windows are of equal size, so that the epoch does not end on a few blocks alone.
  const int64_t windows = divide_up(blocks, window_rows / block_rows);
  const int64_t number = ((place / block_rows + 1) * windows - 1) / blocks;
  const int64_t first = number * blocks / windows;
  const int64_t last = (number + 1) * blocks / windows;

  // A short last block keeps its place. Blocks are cut from a random row on, wrapping around, so it
  // has other rows in each epoch.
  const int64_t whole_blocks = rows / block_rows;
  const auto rotation = static_cast<int64_t>(random_bits(key, 0) % rows);
  std::vector<int64_t> chosen;
  for (int64_t i = first; i < last; ++i) {
    chosen.push_back(i < whole_blocks ? permuted(i, whole_blocks, random_bits(key, 1)) : i);
  }
  std::ranges::sort(chosen);

  Window window{.begin = first * block_rows};
  window.rows.reserve(chosen.size() * block_rows);
  for (const int64_t block : chosen) {
    for (int64_t i = block * block_rows; i < std::min((block + 1) * block_rows, rows); ++i) {
      window.rows.push_back(i + rotation < rows ? i + rotation : i + rotation - rows);
    }
  }
  window.shuffled.resize(window.rows.size());
  std::iota(window.shuffled.begin(), window.shuffled.end(), 0);
  const uint64_t window_key = random_bits(key, 2 + number);
  for (uint64_t left = window.shuffled.size(); left > 1; --left) {
    const uint64_t pick = (random_bits(window_key, left) >> 32) * left >> 32;
    std::swap(window.shuffled[left - 1], window.shuffled[pick]);
  }
  return window;
}

}  // namespace shoal::data
