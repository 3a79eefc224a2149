#include "launch/init/input_plan.h"

#include <fmt/ranges.h>

#include <bit>

namespace shoal::init {
namespace {

// Each is a field of the model, and some architectures pair all fields.
constexpr size_t kMostBucketedColumns = 64;
constexpr int64_t kFewestBuckets = 8;
constexpr int64_t kMostBuckets = 128;
constexpr int64_t kRowsInABucket = 250;
constexpr double kBelowAllNumbers = -1e30;

using ColumnList = std::vector<const ColumnProfile*>;

ColumnList columns_where(const std::vector<ColumnProfile>& columns, const auto& is_wanted) {
  ColumnList wanted;
  for (const ColumnProfile& column : columns) {
    if (is_wanted(column)) wanted.push_back(&column);
  }
  return wanted;
}

double magnitude(const NumberSummary& numbers) { return std::max(-numbers.low, numbers.high); }

class InputPlanner {
 public:
  explicit InputPlanner(const std::vector<ColumnProfile>& columns) : columns_(columns) {}

  void add_numbers() {
    const ColumnList marks =
        columns_where(columns_, [](const auto& it) { return it.is_number() && it.is_mark(); });
    ColumnList numbers = of_use(ColumnUse::kNumber);
    std::erase_if(numbers, [](const ColumnProfile* it) { return it->is_mark(); });
    add("numbers", Role::kNumbers, numbers, {.transform = Transform::kStandardize},
        "A missing number becomes the column's mean.");
    add("marks", Role::kNumbers, marks, {.missing = 0}, "True, or else empty.");
    const ColumnList skewed = of_use(ColumnUse::kSkewedNumber);
    add("skewed_numbers", Role::kNumbers, skewed,
        {.transform = Transform::kLog1p, .missing = 0, .clip = std::pair(0.0, HUGE_VAL)},
        "Numbers with a long tail, of which the model gets the logarithm.");
    for (const ColumnProfile* column : skewed) {
      inputs_.back().centers.push_back(static_cast<float>(column->logarithms.mean));
      inputs_.back().spreads.push_back(static_cast<float>(column->logarithms.deviation()));
    }
    for (const ColumnProfile* column : of_use(ColumnUse::kVector)) {
      if (!column->weighs.empty()) continue;
      add(named_after(*column, "vector"), Role::kNumbers, {column}, vector_spec(*column), "");
      inputs_.back().row_shape = column->row_shape;
    }
  }

  void add_buckets(int64_t rows) {
    const ColumnList varied = columns_where(
        columns_, [](const ColumnProfile& it) { return it.is_number() && it.distinct > 2; });
    const auto buckets = static_cast<int64_t>(std::bit_floor<uint64_t>(rows / kRowsInABucket));
    if (buckets < kFewestBuckets || varied.size() > kMostBucketedColumns) return;
    add("buckets", Role::kBuckets, varied,
        {.transform = Transform::kBucketize,
         .missing = kBelowAllNumbers,
         .buckets = std::min(buckets, kMostBuckets)},
        "The numbers again, by quantile, so that each range has weights of its own. A missing\n"
        "number goes in the lowest bucket. The model has room for no more buckets than these.");
  }

  void add_ids() {
    add("ids", Role::kIds, of_use(ColumnUse::kId), {.transform = Transform::kHash},
        "Each id gets a row of a table when training first sees it, and so does a missing one.");
    for (const ColumnProfile* column : of_use(ColumnUse::kIdList)) {
      add(named_after(*column, "items"), Role::kIdList, {column},
          {.transform = Transform::kHash, .split = column->separator, .length = column->width()},
          "A longer list keeps its last items.");
      const auto weights = std::ranges::find(columns_, column->name, &ColumnProfile::weighs);
      if (weights == columns_.end()) continue;
      FeatureSpec spec = vector_spec(*weights);
      if (spec.transform == Transform::kStandardize) {
        spec = {.transform = Transform::kScale,
                .missing = 0,
                .factor = 1 / magnitude(weights->numbers)};
      }
      spec.length = column->width();
      add(named_after(*weights, "factors"), Role::kListWeights, {&*weights}, spec,
          "A factor for each of those items.");
      inputs_.back().row_shape = {column->width()};
      inputs_[inputs_.size() - 2].weights = inputs_.back().name;
    }
  }

  std::vector<InputPlan> finish() { return std::move(inputs_); }

 private:
  ColumnList of_use(ColumnUse use) const {
    return columns_where(columns_, [&](const ColumnProfile& it) { return it.use == use; });
  }

  static std::string named_after(const ColumnProfile& column, const std::string& suffix) {
    std::vector<std::string> words = words_of(column.name);
    words.push_back(suffix);
    return fmt::to_string(fmt::join(words, "_"));
  }

  void add(std::string name, Role role, const ColumnList& columns, FeatureSpec spec,
           std::string comment) {
    if (columns.empty()) return;
    // A request to the served model may hold either columns or inputs, and tells them by name.
    while (std::ranges::count(columns_, name, &ColumnProfile::name) > 0 ||
           std::ranges::count(inputs_, name, &InputPlan::name) > 0) {
      name += "_input";
    }
    int64_t width = 0;
    for (const ColumnProfile* column : columns) {
      spec.columns.push_back(column->name);
      width += column->width();
    }
    inputs_.push_back({std::move(name), std::move(spec), std::move(comment), role, {width}});
  }

  const std::vector<ColumnProfile>& columns_;
  std::vector<InputPlan> inputs_;
};

}  // namespace

std::vector<InputPlan> plan_inputs(const std::vector<ColumnProfile>& columns, int64_t rows) {
  InputPlanner planner(columns);
  planner.add_numbers();
  planner.add_buckets(rows);
  planner.add_ids();
  std::vector<InputPlan> inputs = planner.finish();
  if (!inputs.empty()) return inputs;
  if (columns.empty()) throw InputError("the data has no column beside the label");
  throw InputError(
      "no column is of use to a model; '{}' is left out ({}). --number COLUMN or --id COLUMN "
      "uses one all the same",
      columns[0].name, columns[0].reason);
}

FeatureSpec vector_spec(const ColumnProfile& column) {
  constexpr double kSmallEnough = 4;
  constexpr double kLargestByte = 255;
  const NumberSummary& numbers = column.numbers;
  FeatureSpec spec{.missing = 0, .split = column.separator};
  if (column.is_list) spec.length = column.width();
  if (magnitude(numbers) <= kSmallEnough) return spec;
  // Standardized, a pixel or a count that is nearly always 0 would be huge where it is not.
  if (numbers.are_integers && numbers.low >= 0 && numbers.high <= kLargestByte) {
    spec.transform = Transform::kScale;
    spec.factor = 1 / numbers.high;
  } else {
    spec.transform = Transform::kStandardize;
    spec.missing.reset();
  }
  return spec;
}

}  // namespace shoal::init
