#include "trainer/metrics/auc.h"

#include <gtest/gtest.h>

#include <cmath>

#include "common/random.h"

namespace shoal::testing {
namespace {

struct Sample {
  float score;
  float label;
};

// Scores close together, as a young model gives them, and with ties.
std::vector<Sample> samples() {
  std::vector<Sample> all;
  for (uint64_t i = 0; i < 3000; ++i) {
    const double quality = std::floor(unit_interval(random_bits(1, i)) * 2000) / 2000;
    all.push_back({static_cast<float>(-3 + quality / 100),
                   unit_interval(random_bits(2, i)) < quality ? 1.0F : 0.0F});
  }
  return all;
}

double area_by_definition(const std::vector<Sample>& all) {
  double ordered = 0;
  double pairs = 0;
  for (const Sample& a : all) {
    for (const Sample& b : all) {
      if (a.label <= b.label) continue;
      ordered += a.score > b.score ? 1 : a.score == b.score ? 0.5 : 0;
      ++pairs;
    }
  }
  return ordered / pairs;
}

double merged_area(size_t parts, size_t max_bins) {
  std::vector<AucCounter> counters(parts, AucCounter(max_bins));
  size_t next = 0;
  for (const Sample& sample : samples()) counters[next++ % parts].add(sample.score, sample.label);
  AucCounter all(max_bins);
  for (AucCounter& counter : counters) {
    const auto bins = counter.bins();
    all.merge(bins, counter.dropped_bits());
  }
  EXPECT_LE(all.bins().size(), max_bins);
  return all.area().value();
}

TEST(Auc, IsExactWhileTheScoresFit) {
  EXPECT_DOUBLE_EQ(merged_area(3, 4096), area_by_definition(samples()));
}

TEST(Auc, StaysCloseAndIndependentOfTheSplitWhenTheyDoNot) {
  EXPECT_NEAR(merged_area(1, 200), area_by_definition(samples()), 1e-3);
  EXPECT_EQ(merged_area(1, 200), merged_area(7, 200));
}

TEST(Auc, NeedsBothClasses) {
  AucCounter counter;
  counter.add(-0.0F, 1);
  EXPECT_FALSE(counter.area());
  counter.add(0.0F, 0);
  EXPECT_EQ(counter.area(), 0.5);
}

}  // namespace
}  // namespace shoal::testing
