#include "trainer/metrics/curves.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace shoal {
namespace {

constexpr double kRocSpacing = 1.0 / 128;  // Of the two rates together.
constexpr double kMostCalibrationBins = 20;
constexpr double kScoresPerBin = 25;  // Fewer give mostly noise.

std::vector<ScoreCurves::RocPoint> roc_of(std::span<const AucCounter::Bin> bins, double positives,
                                          double negatives) {
  std::vector<ScoreCurves::RocPoint> points = {{0, 0}};
  const auto far_apart = [](ScoreCurves::RocPoint from, ScoreCurves::RocPoint to) {
    return to.false_positive_rate - from.false_positive_rate + to.true_positive_rate -
               from.true_positive_rate >=
           kRocSpacing;
  };
  ScoreCurves::RocPoint at{0, 0};
  for (const AucCounter::Bin& bin : std::views::reverse(bins)) {
    at = {at.false_positive_rate + bin.negatives / negatives,
          at.true_positive_rate + bin.positives / positives};
    if (far_apart(points.back(), at) && far_apart(at, {1, 1})) points.push_back(at);
  }
  points.push_back({1, 1});
  return points;
}

// Bins of about equal weight, since clicks have nearly all their scores in a narrow range.
std::vector<ScoreCurves::CalibrationBin> calibration_of(AucCounter& logits, double total) {
  const std::span<const AucCounter::Bin> bins = logits.bins();
  const double count = std::clamp(std::floor(static_cast<double>(bins.size()) / kScoresPerBin), 5.0,
                                  kMostCalibrationBins);
  std::vector<ScoreCurves::CalibrationBin> result(static_cast<size_t>(count));
  double before = 0;
  for (const AucCounter::Bin& bin : bins) {
    const double weight = bin.positives + bin.negatives;
    const double place = std::min((before + weight / 2) / total * count, count - 1);
    ScoreCurves::CalibrationBin& sums = result[static_cast<size_t>(place)];
    sums.predicted += weight / (1 + std::exp(-double{logits.score_of(bin)}));
    sums.observed += bin.positives;
    sums.weight += weight;
    before += weight;
  }
  std::erase_if(result, [](const auto& sums) { return sums.weight == 0; });
  for (ScoreCurves::CalibrationBin& sums : result) {
    sums.predicted /= sums.weight;
    sums.observed /= sums.weight;
  }
  return result;
}

}  // namespace

ScoreCurves curves_of(AucCounter& logits) {
  double positives = 0;
  double negatives = 0;
  for (const AucCounter::Bin& bin : logits.bins()) {
    positives += bin.positives;
    negatives += bin.negatives;
  }
  return {roc_of(logits.bins(), positives, negatives),
          calibration_of(logits, positives + negatives)};
}

}  // namespace shoal
