#pragma once

#include "trainer/report/history.h"
#include "trainer/report/html.h"

namespace shoal::reporting {

// The parts of the report that have curves. Their size does not depend on the run's length.
Html learning_curves(const History& history);
Html score_curves(const Evaluation& evaluation);
Html throughput_curve(const History& history);
Html table_curves(const History& history);

// Of all the stretches as one.
Stretch total_of(std::span<const Stretch> stretches);
// Such as "AUC" for "auc", and "clicked: AUC" for "clicked/auc".
std::string metric_title(std::string_view name);
// The evaluation with the best finite value of a metric, if any.
const Evaluation* best_evaluation(const History& history, const std::string& metric);

}  // namespace shoal::reporting
