#include "trainer/metrics/scoreboard.h"

#include <cmath>
#include <cstring>

namespace shoal {

void Scoreboard::add(int64_t rows, double loss_sum, const Tensor& predictions,
                     const Tensor& labels) {
  totals_.rows += static_cast<double>(rows);
  totals_.loss += loss_sum;
  if (loss_ == Loss::kGraph) return;
  totals_.labels += static_cast<double>(labels.size());
  const std::span<const float> scores = predictions.values<const float>();
  if (loss_ == Loss::kCrossEntropy) {
    const int64_t classes = predictions.shape()[1];
    const std::span<const int64_t> wanted = labels.values<const int64_t>();
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<const float> logits = scores.subspan(row * classes, classes);
      if (std::ranges::max_element(logits) - logits.begin() == wanted[row]) ++totals_.correct;
    }
    return;
  }
  const std::span<const float> wanted = labels.values<const float>();
  for (size_t i = 0; i < scores.size(); ++i) {
    if (loss_ == Loss::kBinaryCrossEntropy) {
      auc_.add(scores[i], wanted[i]);
      if ((scores[i] > 0) == (wanted[i] > 0.5F)) ++totals_.correct;
    } else {
      totals_.squared_error += std::pow(static_cast<double>(scores[i]) - wanted[i], 2);
    }
  }
}

std::string Scoreboard::serialize() {
  const std::span<const AucCounter::Bin> bins = auc_.bins();
  totals_.dropped_bits = auc_.dropped_bits();
  std::string bytes(reinterpret_cast<const char*>(&totals_), sizeof(Totals));
  return bytes.append(reinterpret_cast<const char*>(bins.data()), bins.size_bytes());
}

void Scoreboard::merge(std::string_view serialized) {
  if (serialized.size() < sizeof(Totals)) throw PeerError("a worker sent a broken evaluation");
  Totals other;
  std::memcpy(&other, serialized.data(), sizeof(Totals));
  totals_.rows += other.rows;
  totals_.loss += other.loss;
  totals_.labels += other.labels;
  totals_.correct += other.correct;
  totals_.squared_error += other.squared_error;
  std::vector<AucCounter::Bin> bins((serialized.size() - sizeof(Totals)) / sizeof(AucCounter::Bin));
  serialized.copy(reinterpret_cast<char*>(bins.data()), std::span(bins).size_bytes(),
                  sizeof(Totals));
  auc_.merge(bins, static_cast<int>(other.dropped_bits));
}

Evaluation Scoreboard::result(int64_t step) {
  Evaluation result{
      step, static_cast<int64_t>(totals_.rows), {{"loss", totals_.loss / totals_.rows}}};
  if (loss_ == Loss::kBinaryCrossEntropy || loss_ == Loss::kCrossEntropy) {
    result.metrics["accuracy"] = totals_.correct / totals_.labels;
  } else if (loss_ != Loss::kGraph) {
    result.metrics["rmse"] = std::sqrt(totals_.squared_error / totals_.labels);
  }
  if (const auto area = auc_.area()) result.metrics["auc"] = *area;
  return result;
}

}  // namespace shoal
