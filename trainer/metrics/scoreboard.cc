#include "trainer/metrics/scoreboard.h"

#include <cmath>

#include "trainer/metrics/curves.h"

namespace shoal {
namespace {

template <typename T>
void append_value(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <typename T>
T take_value(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) throw PeerError("a worker sent a broken evaluation");
  T value;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof(T)));
  return value;
}

}  // namespace

void Scoreboard::Tally::add(Loss loss, const Tensor& predictions, const Tensor& labels,
                            std::span<const float> weights) {
  const int64_t rows = predictions.shape()[0];
  const int64_t width = predictions.size() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    const float weight = weights.empty() ? 1 : weights[row];
    const auto scores = predictions.values<const float>().subspan(row * width, width);
    if (loss == Loss::kCrossEntropy) {
      sums.labels += weight;
      const int64_t wanted = labels.values<const int64_t>()[row];
      if (std::ranges::max_element(scores) - scores.begin() == wanted) sums.correct += weight;
      continue;
    }
    const auto wanted = labels.values<const float>().subspan(row * width, width);
    for (int64_t i = 0; i < width; ++i) {
      sums.labels += weight;
      if (loss == Loss::kBinaryCrossEntropy) {
        auc.add(scores[i], wanted[i], weight);
        if ((scores[i] > 0) == (wanted[i] > 0.5F)) sums.correct += weight;
      } else {
        sums.squared_error += weight * std::pow(static_cast<double>(scores[i]) - wanted[i], 2);
      }
    }
  }
}

void Scoreboard::add(int64_t rows, double loss_sum, std::span<const ScoredOutput> outputs,
                     std::span<const Tensor> labels) {
  rows_ += rows;
  loss_sum_ += loss_sum;
  for (size_t i = 0; i < losses_.size(); ++i) {
    const LossPlan& plan = losses_[i];
    tallies_[i].sums.loss += outputs[i].loss_sum;
    if (!plan.label) continue;
    std::span<const float> weights;
    if (plan.row_weights) weights = labels[*plan.row_weights].values<const float>();
    tallies_[i].add(plan.loss, outputs[i].predictions, labels[*plan.label], weights);
  }
}

std::string Scoreboard::serialize() {
  std::string bytes;
  append_value(bytes, rows_);
  append_value(bytes, loss_sum_);
  for (Tally& tally : tallies_) {
    const std::span<const AucCounter::Bin> bins = tally.auc.bins();
    append_value(bytes, tally.sums);
    append_value(bytes, tally.auc.dropped_bits());
    append_value(bytes, bins.size());
    for (const AucCounter::Bin& bin : bins) append_value(bytes, bin);
  }
  return bytes;
}

void Scoreboard::merge(std::string_view serialized) {
  rows_ += take_value<int64_t>(serialized);
  loss_sum_ += take_value<double>(serialized);
  for (Tally& tally : tallies_) {
    const auto other = take_value<Sums>(serialized);
    tally.sums.loss += other.loss;
    tally.sums.labels += other.labels;
    tally.sums.correct += other.correct;
    tally.sums.squared_error += other.squared_error;
    const auto dropped_bits = take_value<int>(serialized);
    std::vector<AucCounter::Bin> bins;
    // The count is a peer's word, so no room is made for it.
    std::generate_n(std::back_inserter(bins), take_value<size_t>(serialized),
                    [&] { return take_value<AucCounter::Bin>(serialized); });
    tally.auc.merge(bins, dropped_bits);
  }
}

Evaluation Scoreboard::result(int64_t step) {
  const auto rows = static_cast<double>(rows_);
  Evaluation result{step, rows_, {{"loss", loss_sum_ / rows}}};
  for (size_t i = 0; i < losses_.size(); ++i) {
    const LossPlan& plan = losses_[i];
    auto& [sums, auc] = tallies_[i];
    const auto put = [&](std::string_view metric, double value) {
      result.metrics.emplace(metric_name(plan.name, metric), value);
    };
    put("loss", sums.loss / rows);
    if (sums.labels == 0) continue;  // It has no labels, or no row has weight.
    if (plan.loss == Loss::kBinaryCrossEntropy || plan.loss == Loss::kCrossEntropy) {
      put("accuracy", sums.correct / sums.labels);
    } else {
      put("rmse", std::sqrt(sums.squared_error / sums.labels));
    }
    if (const auto area = auc.area()) {
      put("auc", *area);
      result.curves[plan.name] = curves_of(auc);
    }
  }
  return result;
}

}  // namespace shoal
