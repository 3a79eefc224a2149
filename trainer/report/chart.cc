#include "trainer/report/chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace shoal::reporting {
namespace {

constexpr double kMostTicks = 6;
constexpr size_t kMostDots = 40;
constexpr double kRatioForLog = 200;

struct Scale {
  double low = 0;
  double high = 1;
  double tick = 1;
  bool is_log = false;  // The three above are then exponents.

  double percent(double value) const {
    return 100 * ((is_log ? std::log10(value) : value) - low) / (high - low);
  }
  std::vector<double> ticks() const {
    std::vector<double> values(static_cast<size_t>((high - low) / tick + 1e-6) + 1);
    for (size_t i = 0; i < values.size(); ++i) {
      const double place = (std::round(low / tick) + static_cast<double>(i)) * tick;
      values[i] = is_log ? std::pow(10, place) : place;
    }
    return values;
  }
};

double round_tick(double span) {
  const double least = span / kMostTicks;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least * (1 - 1e-9)) return factor * power;
  }
  return 10 * power;
}

Scale widened(double low, double high, double tick, bool is_log = false) {
  return {std::floor(low / tick) * tick, std::ceil(high / tick) * tick, tick, is_log};
}

Scale x_scale(const Chart& chart) {
  const double tick = round_tick(chart.x_end);
  return {0, chart.x_end, chart.range == Chart::Range::kSquare ? tick : std::max(tick, 1.0)};
}

Scale y_scale(const Chart& chart) {
  if (chart.range == Chart::Range::kSquare) return x_scale(chart);
  double low = INFINITY;
  double high = -INFINITY;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      if (!std::isfinite(point.y)) continue;
      low = std::min(low, point.y);
      high = std::max(high, point.y);
    }
  }
  if (low > high) return {};
  if (chart.range == Chart::Range::kCounts) {
    high = std::max(high, 1.0);
    return widened(0, high, std::max(round_tick(high), 1.0));
  }
  if (chart.range == Chart::Range::kFittedOrLog && low > 0 && high > kRatioForLog * low) {
    const double decades = std::log10(high) - std::log10(low);
    return widened(std::log10(low), std::log10(high), std::ceil(decades / kMostTicks), true);
  }
  // Ticks that are too close would need long labels.
  if (high - low <= std::abs(high) * 1e-3) {
    const double margin = high == 0 ? 1 : std::abs(high) / 20;
    low -= margin;
    high += margin;
  }
  return widened(low, high, round_tick(high - low));
}

std::string percent_text(double percent) { return fmt::format("{:.2f}%", percent); }

Html axes(const Scale& x, const Scale& y) {
  Html html;
  for (const double tick : y.ticks()) {
    html += markup(
        R"(<line class="rule" x2="100%" y1="{0}" y2="{0}"/><text class="y" x="-8" y="{0}" dy="4">{1}</text>)",
        percent_text(100 - y.percent(tick)), compact_text(tick, 5));
  }
  for (const double tick : x.ticks()) {
    html += markup(R"(<text class="x" x="{}" y="100%" dy="18">{}</text>)",
                   percent_text(x.percent(tick)), compact_text(tick, 5));
  }
  return html;
}

std::string classes_of(const Series& series) {
  constexpr std::array kLooks{"line", "faint", "line", "guide"};
  return fmt::format("{} c{}", kLooks.at(static_cast<size_t>(series.look)), series.color);
}

// A point without neighbours gets a dot, since no line shows it.
Html drawing(const Series& series, const Chart& chart, const Scale& x, const Scale& y) {
  const std::vector<Point>& points = series.points;
  const auto is_drawn = [&](size_t i) { return i < points.size() && std::isfinite(points[i].y); };
  const bool has_dots = series.look == Series::Look::kDots && points.size() <= kMostDots;
  std::string path;
  Html dots;
  for (size_t i = 0; i < points.size(); ++i) {
    if (!is_drawn(i)) continue;
    const double left = x.percent(points[i].x);
    const double top = 100 - y.percent(points[i].y);
    const bool goes_on = i > 0 && is_drawn(i - 1);
    path += fmt::format("{}{:.2f} {:.2f}", goes_on ? 'L' : 'M', left, top);
    if (series.look == Series::Look::kFaint) continue;
    if (!has_dots && (goes_on || is_drawn(i + 1))) continue;
    dots +=
        markup(R"(<circle class="c{}" cx="{}" cy="{}" r="3.5"><title>{} {}: {}</title></circle>)",
               std::to_string(series.color), percent_text(left), percent_text(top), chart.x_name,
               chart.range == Chart::Range::kSquare ? metric_text(points[i].x)
                                                    : count_text(std::llround(points[i].x)),
               metric_text(points[i].y));
  }
  if (path.empty()) return {};
  return markup(
      R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none"><path class="{}" d="{}"/></svg>{})",
      classes_of(series), path, dots);
}

Html legend(const Chart& chart) {
  Html entries;
  const auto add = [&](std::string_view classes, std::string_view name) {
    entries += markup(R"(<li><i class="{}"></i>{}</li>)", classes, name);
  };
  for (const Series& series : chart.series) {
    if (!series.name.empty() && !series.points.empty()) add(classes_of(series), series.name);
  }
  std::set<std::string> named;
  for (const Mark& mark : chart.marks) {
    if (named.insert(mark.name).second) add(mark.is_good ? "mark good" : "mark", mark.name);
  }
  return entries.empty() ? Html{} : markup("<ul class=\"legend\">{}</ul>\n", entries);
}

Html caption(std::string_view title, std::string_view subtitle) {
  return markup("<figcaption><b>{}</b> <span>{}</span></figcaption>\n", title, subtitle);
}

}  // namespace

Html figure(const Chart& chart) {
  const Scale x = x_scale(chart);
  const Scale y = y_scale(chart);
  Html content = axes(x, y);
  for (const Mark& mark : chart.marks) {
    content += markup(R"(<line class="{0}" x1="{1}" x2="{1}" y2="100%"/>)",
                      mark.is_good ? "mark good" : "mark",
                      percent_text(std::min(x.percent(mark.x), 100.0)));
  }
  for (const Series& series : chart.series) content += drawing(series, chart, x, y);
  content += markup(R"(<text class="x" x="50%" y="100%" dy="35">{}</text>)", chart.x_name);
  return markup(
      "<figure class=\"card\">{}<div class=\"{}\"><svg role=\"img\" aria-label=\"{}\">{}</svg>"
      "</div>\n{}</figure>\n",
      caption(chart.title, y.is_log ? chart.subtitle + ", on a logarithmic scale" : chart.subtitle),
      chart.range == Chart::Range::kSquare ? "plot square" : "plot", chart.title, content,
      legend(chart));
}

Html bars(std::string_view title, std::string_view subtitle, const std::vector<Bar>& parts,
          double whole) {
  if (parts.empty() || !(whole > 0)) return {};
  Html rows;
  for (const Bar& part : parts) {
    const double percent = std::clamp(100 * part.seconds / whole, 0.0, 100.0);
    rows += markup(
        R"(<li><span>{} <small>{}</small></span><span>{}</span><b>{}</b><div><i style="width:{}"></i></div></li>)",
        part.name, part.meaning, seconds_text(part.seconds),
        percent < 0.5 ? "<1%" : fmt::format("{:.0f}%", percent), percent_text(percent));
  }
  return markup("<figure class=\"card\">{}<ul class=\"bars\">{}</ul></figure>\n",
                caption(title, subtitle), rows);
}

}  // namespace shoal::reporting
