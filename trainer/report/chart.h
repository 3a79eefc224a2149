#pragma once

#include <optional>

#include "trainer/report/html.h"

namespace shoal::reporting {

struct Point {
  double x = 0;
  double y = 0;  // One that is not finite leaves a gap.

  bool operator==(const Point&) const = default;
};

struct Series {
  enum class Look : uint8_t { kLine, kFaint, kDots, kGuide };
  static constexpr int kColors = 6;

  std::string name;  // Empty: it is not in the legend.
  std::vector<Point> points;
  int color = 0;
  Look look = Look::kLine;
};

// An upright line.
struct Mark {
  std::string name;
  double x = 0;
  bool is_good = false;
};

struct Chart {
  enum class Range : uint8_t {
    kFitted,
    kFittedOrLog,  // Logarithmic if the values span several powers of ten.
    kCounts,       // From 0, with whole ticks.
    kSquare,       // Like x, which is then no step.
  };

  std::string title;
  std::string subtitle;
  std::string x_name = "step";
  double x_end = 1;  // It begins at 0.
  Range range = Range::kFitted;
  std::vector<Series> series;
  std::vector<Mark> marks;
};

// Inline SVG that fills its container's width and keeps the size of its text.
Html figure(const Chart& chart);

struct Bar {
  std::string name;
  std::string meaning;  // Or empty.
  double seconds = 0;
};

// Each with its share of `whole`.
Html bars(std::string_view title, std::string_view subtitle, const std::vector<Bar>& parts,
          double whole);

}  // namespace shoal::reporting
