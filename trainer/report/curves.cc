#include "trainer/report/curves.h"

#include <algorithm>
#include <cmath>

#include "common/wording.h"
#include "trainer/report/chart.h"

namespace shoal::reporting {
namespace {

using Look = Series::Look;

constexpr int64_t kMostPoints = 400;
constexpr size_t kMostTables = 50;
constexpr int kTrainColor = 0;
constexpr int kEvalColor = 1;

double metric_or_nan(const Evaluation& evaluation, const std::string& name) {
  const auto found = evaluation.metrics.find(name);
  return found == evaluation.metrics.end() ? NAN : found->second;
}

// The last one is always among them.
template <typename Item, typename ToPoint>
std::vector<Point> thinned(const std::vector<Item>& items, const ToPoint& to_point) {
  const int64_t count = std::ssize(items);
  const int64_t stride = (count - 1) / kMostPoints + 1;
  std::vector<Point> points;
  points.reserve(count / stride + 1);
  for (int64_t i = (count + stride - 1) % stride; i < count; i += stride) {
    points.push_back(to_point(items[i]));
  }
  return points;
}

// Stretches are shorter at the start. This makes them about equal, and so equally noisy.
std::vector<Stretch> evened(std::span<const Stretch> stretches) {
  if (stretches.empty()) return {};
  int64_t width = 1;
  while (stretches.back().step / width >= 256) width *= 2;
  std::vector<Stretch> even;
  while (!stretches.empty()) {
    const int64_t bin = (stretches[0].step - 1) / width;
    const auto end = std::ranges::find_if(
        stretches, [&](const Stretch& it) { return (it.step - 1) / width != bin; });
    even.push_back(total_of({stretches.begin(), end}));
    stretches = {end, stretches.end()};
  }
  return even;
}

// The values faintly, under their moving mean. That narrows near the start, where they fall fast.
void add_trend(Chart& chart, const History& history, std::string name,
               double (*value_of)(const Stretch&)) {
  const std::vector<Stretch> even = evened(history.steps.stretches);
  Series raw{.color = kTrainColor, .look = Look::kFaint};
  Series trend{.name = std::move(name), .color = kTrainColor};
  for (size_t i = 0; i < even.size(); ++i) {
    const size_t reach = std::min(i / 2, even.size() / 25);
    const size_t end = std::min(i + reach + 1, even.size());
    const auto step = static_cast<double>(even[i].step);
    raw.points.push_back({step, value_of(even[i])});
    trend.points.push_back(
        {step, value_of(total_of(std::span(even).subspan(i - reach, end - (i - reach))))});
  }
  chart.series.push_back(std::move(raw));
  chart.series.push_back(std::move(trend));
}

Chart over_steps(const History& history, std::string title, std::string subtitle,
                 Chart::Range range) {
  int64_t last = 1;
  if (!history.steps.stretches.empty()) last = std::max(last, history.steps.stretches.back().step);
  if (!history.steps.surveys.empty()) last = std::max(last, history.steps.surveys.back().step);
  if (!history.evaluations.empty()) last = std::max(last, history.evaluations.back().step);
  return {.title = std::move(title),
          .subtitle = std::move(subtitle),
          .x_end = static_cast<double>(last),
          .range = range};
}

void mark_breaks(Chart& chart, const Diary& diary) {
  for (const Happening& it : diary.happenings) {
    if (it.kind != "restart" && it.kind != "resume") continue;
    chart.marks.push_back({"restart or resume", static_cast<double>(it.step)});
  }
}

void add_evaluations(Chart& chart, const History& history, const std::string& metric,
                     std::string name) {
  const auto to_point = [&](const Evaluation& it) {
    return Point{static_cast<double>(it.step), metric_or_nan(it, metric)};
  };
  chart.series.push_back(
      {std::move(name), thinned(history.evaluations, to_point), kEvalColor, Look::kDots});
  if (const auto& last = history.final_evaluation; last && last->is_best) {
    chart.marks.push_back({fmt::format("best, step {}", count_text(last->step)),
                           static_cast<double>(last->step), /*is_good=*/true});
  }
}

Html grid(const Html& figures) {
  return figures.empty() ? Html{} : markup("<div class=\"grid\">\n{}</div>\n", figures);
}

std::string titled(std::string_view output, std::string_view title) {
  return output.empty() ? std::string(title) : fmt::format("{}: {}", output, title);
}

Html roc_figure(const std::string& output, const ScoreCurves& curves, double auc) {
  if (curves.roc.empty()) return {};
  const auto to_point = [](const ScoreCurves::RocPoint& it) {
    return Point{it.false_positive_rate, it.true_positive_rate};
  };
  std::vector<Point> points = thinned(curves.roc, to_point);
  points.insert(points.begin(), to_point(curves.roc[0]));
  const std::string name = std::isfinite(auc) ? "model, AUC " + metric_text(auc) : "model";
  return figure({.title = titled(output, "ROC"),
                 .subtitle = "true positive rate",
                 .x_name = "false positive rate",
                 .range = Chart::Range::kSquare,
                 .series = {{"chance", {{0, 0}, {1, 1}}, 0, Look::kGuide},
                            {name, std::move(points), kEvalColor}}});
}

// Rare events would crowd into a corner of the unit square.
Html calibration_figure(const std::string& output, const ScoreCurves& curves) {
  if (curves.calibration.empty()) return {};
  double most = 1e-6;
  for (const auto& bin : curves.calibration) most = std::max({most, bin.predicted, bin.observed});
  double end = 1;
  for (int i = 0; end / (i % 3 == 1 ? 2.5 : 2) >= most; ++i) end /= i % 3 == 1 ? 2.5 : 2;
  const auto to_point = [](const ScoreCurves::CalibrationBin& it) {
    return Point{it.predicted, std::isfinite(it.predicted) ? it.observed : NAN};
  };
  return figure({.title = titled(output, "Calibration"),
                 .subtitle = "observed share of positives",
                 .x_name = "predicted probability",
                 .x_end = std::max(end, most),
                 .range = Chart::Range::kSquare,
                 .series = {{"perfect", {{0, 0}, {end, end}}, 0, Look::kGuide},
                            {"rows of similar score", thinned(curves.calibration, to_point),
                             kEvalColor, Look::kDots}}});
}

TableSize size_in(const Survey& survey, const std::string& table) {
  const auto found = survey.tables.find(table);
  return found == survey.tables.end() ? TableSize{} : found->second;
}

// Tables that are read with the same ids share a curve, since one would hide the other.
Html growth_figure(const History& history, std::span<const TableFacts> tables) {
  Chart chart = over_steps(history, "Rows", "that the servers hold", Chart::Range::kCounts);
  for (const TableFacts& table : tables) {
    if (!table.is_dynamic) continue;
    std::vector<Point> points = thinned(history.steps.surveys, [&](const Survey& it) {
      return Point{static_cast<double>(it.step), static_cast<double>(size_in(it, table.name).rows)};
    });
    const auto same = std::ranges::find(chart.series, points, &Series::points);
    if (same != chart.series.end()) {
      same->name += ", " + table.name;
    } else if (chart.series.size() < Series::kColors) {
      chart.series.push_back(
          {table.name, std::move(points), static_cast<int>(chart.series.size())});
    } else {
      chart.subtitle = "of the largest tables that grow";
    }
  }
  return chart.series.empty() ? Html{} : figure(chart);
}

}  // namespace

Stretch total_of(std::span<const Stretch> stretches) {
  Stretch total;
  double rows_with_loss = 0;
  for (const Stretch& it : stretches) {
    total = {it.step, it.samples, total.rows + it.rows, total.loss, total.seconds + it.seconds};
    if (!std::isfinite(it.loss)) continue;
    total.loss += it.loss * static_cast<double>(it.rows);
    rows_with_loss += static_cast<double>(it.rows);
  }
  total.loss /= rows_with_loss;
  return total;
}

std::string metric_title(std::string_view name) {
  const size_t slash = name.rfind('/');
  const bool has_output = slash != std::string_view::npos;
  const std::string_view metric = has_output ? name.substr(slash + 1) : name;
  const std::map<std::string_view, std::string_view> titles{
      {"loss", "Loss"}, {"auc", "AUC"}, {"accuracy", "Accuracy"}, {"rmse", "RMSE"}};
  const auto title = titles.find(metric);
  return titled(has_output ? name.substr(0, slash) : "",
                title == titles.end() ? metric : title->second);
}

const Evaluation* best_evaluation(const History& history, const std::string& metric) {
  const double sign = higher_is_better(metric) ? -1 : 1;
  const Evaluation* best = nullptr;
  double least = INFINITY;
  for (const Evaluation& evaluation : history.evaluations) {
    const double value = sign * metric_or_nan(evaluation, metric);
    if (!(value < least)) continue;
    least = value;
    best = &evaluation;
  }
  return best;
}

Html learning_curves(const History& history) {
  const bool has_loss = std::isfinite(total_of(history.steps.stretches).loss);
  if (!has_loss && best_evaluation(history, "loss") == nullptr) {
    return remark("No step with a finite loss has been recorded.");
  }
  Chart loss = over_steps(history, "Loss", "mean of a row", Chart::Range::kFittedOrLog);
  mark_breaks(loss, history.diary);
  add_trend(loss, history, "training", [](const Stretch& it) { return it.loss; });
  add_evaluations(loss, history, "loss", "evaluation");
  Html html = figure(loss);
  if (history.evaluations.size() == 1) {
    html += remark(
        "One evaluation makes no curve of the other metrics. Set train.eval_every for more.");
  }
  if (history.evaluations.size() < 2) return html;

  Html others;
  for (const auto& [metric, value] : history.evaluations.back().metrics) {
    if (metric == "loss" || best_evaluation(history, metric) == nullptr) continue;
    Chart chart =
        over_steps(history, metric_title(metric), "in evaluations", Chart::Range::kFittedOrLog);
    add_evaluations(chart, history, metric, "");
    others += figure(chart);
  }
  html += grid(others);
  return html;
}

Html score_curves(const Evaluation& evaluation) {
  Html figures;
  for (const auto& [output, curves] : evaluation.curves) {
    const double auc = metric_or_nan(evaluation, metric_name(output, "auc"));
    figures += roc_figure(output, curves, auc);
    figures += calibration_figure(output, curves);
  }
  return grid(figures);
}

Html throughput_curve(const History& history) {
  if (history.steps.stretches.empty()) return {};
  Chart chart =
      over_steps(history, "Samples a second", "without evaluations", Chart::Range::kCounts);
  mark_breaks(chart, history.diary);
  add_trend(chart, history, "",
            [](const Stretch& it) { return static_cast<double>(it.rows) / it.seconds; });
  return figure(chart);
}

Html table_curves(const History& history) {
  const std::vector<Survey>& surveys = history.steps.surveys;
  std::vector<TableFacts> tables = history.steps.subject.tables;
  if (tables.empty() || surveys.empty()) return {};
  std::ranges::stable_sort(tables, std::greater(), [&](const TableFacts& it) {
    return size_in(surveys.back(), it.name).rows;
  });
  const std::span listed = std::span(tables).first(std::min(tables.size(), kMostTables));
  std::vector<std::vector<std::string>> rows;
  rows.reserve(listed.size());
  for (const TableFacts& table : listed) {
    const TableSize size = size_in(surveys.back(), table.name);
    rows.push_back({table.name + (table.is_dynamic ? "" : " (fixed size)"), count_text(size.rows),
                    count_text(table.width), bytes_text(size.bytes)});
  }
  Html html = growth_figure(history, listed);
  html += number_table({"Table", "Rows", "Width", "Memory"}, rows);
  if (tables.size() > listed.size()) {
    html += remark(fmt::format("These are the largest of {} tables.", tables.size()));
  }
  return html;
}

}  // namespace shoal::reporting
