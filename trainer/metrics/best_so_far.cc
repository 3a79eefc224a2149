#include "trainer/metrics/best_so_far.h"

#include <cmath>

namespace shoal {

std::string BestSoFar::measure_of(const TrainConfig& train) {
  std::string text = train.early_stopping.value().metric;
  for (const LossConfig& it : train.losses) {
    text += fmt::format("; {} * {}({})", it.weight, kLossNames.at(static_cast<size_t>(it.loss)),
                        it.output);
  }
  return text;
}

bool BestSoFar::judge(const TrainConfig& train, int64_t at_step, int64_t rows,
                      const std::map<std::string, double>& results) {
  if (at_step <= judged_step) return at_step == step;
  const EarlyStopping& rule = train.early_stopping.value();
  const std::string& metric = rule.metric;
  const auto found = results.find(metric);
  if (found == results.end()) {
    throw InputError(
        "train.early_stopping needs {}, but the evaluation rows give none: they have only one "
        "class, or no weight",
        metric);
  }
  measure = measure_of(train);
  judged_step = at_step;
  const double value = found->second;
  const bool rises = higher_is_better(metric);
  const auto gain_over = [&](double other) { return rises ? value - other : other - value; };
  const bool is_best = std::isfinite(value) && (step == 0 || gain_over(metrics.at(metric)) > 0);
  if (is_best && (step == 0 || gain_over(to_beat) > rule.min_delta)) {
    to_beat = value;
    misses = 0;
  } else {
    ++misses;
  }
  if (!is_best) return false;
  step = at_step;
  samples = rows;
  metrics = results;
  std::erase_if(metrics, [](const auto& result) { return !std::isfinite(result.second); });
  return true;
}

}  // namespace shoal
