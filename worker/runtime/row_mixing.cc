#include "worker/runtime/row_mixing.h"

#include <array>

#include "worker/graph/passes.h"
#include "worker/runtime/context.h"

namespace shoal {
namespace {

// A value that depends on the rows and has no batch axis. It may be scaled and added up on the way
// to a loss; any other use mixes rows.
struct Summary {
  bool has_mean = false;       // Some part of it does not grow with the number of rows.
  std::vector<LossTerm> sums;  // The parts that do.
};

class Analysis {
 public:
  explicit Analysis(const TwoLowerings& lowerings) : lowerings_(lowerings) {}

  bool mixes_rows(const Node& node) {
    const std::string& output = node.outputs[0];
    if (output.empty() || lowerings_.small.at(output).instruction().is_constant) return false;
    const auto reads = [&](auto test) { return std::ranges::any_of(node.inputs, test); };
    const bool reads_summary = reads([&](const auto& name) { return summaries.contains(name); });
    const Axes axes = lowerings_.growing_axes(output);
    if (!axes.empty()) {
      const bool normalizes_over_rows =
          node.op.ends_with("Softmax") &&
          axes[0] == lowerings_.small.at(output).axis(node.get<int64_t>("axis", -1));
      return reads_summary || axes.size() > 1 || normalizes_over_rows ||
             is_training_batch_norm(node);
    }
    if (reads_summary) return !combine(node);
    if (!reads([&](const auto& name) { return !lowerings_.growing_axes(name).empty(); }))
      return false;
    const bool is_loss = node.op.ends_with("Loss");
    const bool averages = node.op == "ReduceMean" ||
                          (is_loss && node.get<std::string>("reduction", "mean") == "mean");
    summaries[output] = averages ? Summary{.has_mean = true} : sum(output);
    constexpr auto kSums = std::to_array<std::string_view>(
        {"ReduceSum", "ReduceSumSquare", "ReduceL1", "MatMul", "Gemm", "Einsum"});
    // A mean weighted by class divides by a sum over the rows.
    return is_loss ? averages && node.inputs.size() > 2
                   : !averages && std::ranges::count(kSums, node.op) == 0;
  }

  std::map<std::string, Summary> summaries;

 private:
  static Summary sum(const std::string& name) { return {.sums = {{name}}}; }

  // A number computed from the batch size.
  bool counts_rows(const std::string& name) const {
    const Value small = lowerings_.small.at(name);
    return small.instruction().is_constant && small.size() == 1 &&
           evaluate_constant(small).to_vector<double>() !=
               evaluate_constant(lowerings_.large.at(name)).to_vector<double>();
  }

  // Whether the node keeps its summaries linear.
  bool combine(const Node& node) {
    const std::string& output = node.outputs[0];
    if (node.op == "Add" || node.op == "Sub") {
      Summary total;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const auto found = summaries.find(node.inputs[i]);
        const Summary part = found != summaries.end() ? found->second : Summary{.has_mean = true};
        total.has_mean |= part.has_mean;
        for (const auto& [value, sign] : part.sums) {
          total.sums.push_back({value, node.op == "Sub" && i == 1 ? -sign : sign});
        }
      }
      summaries[output] = total.has_mean ? total : sum(output);
      return true;
    }
    constexpr auto kLinear =
        std::to_array<std::string_view>({"Mul", "Div", "Neg", "Identity", "Cast", "Reshape",
                                         "Squeeze", "Unsqueeze", "ReduceSum", "ReduceMean"});
    const size_t own = summaries.contains(node.inputs[0]) ? 0 : node.inputs.size() - 1;
    const Summary input = summaries[node.inputs[own]];
    const std::string& other = node.inputs[node.inputs.size() - 1 - own];
    const bool scales = node.op == "Mul" || node.op == "Div";
    const bool by_row_count = scales && counts_rows(other);
    const bool is_mean = by_row_count ? node.op == "Div" : input.sums.empty();
    summaries[output] = is_mean ? Summary{.has_mean = true} : sum(output);
    return std::ranges::count(kLinear, node.op) > 0 && (own == 0 || node.op == "Mul") &&
           !(scales && summaries.contains(other)) && input.has_mean == input.sums.empty() &&
           !(by_row_count && is_mean == input.has_mean);
  }

  const TwoLowerings& lowerings_;
};

}  // namespace

Axes TwoLowerings::growing_axes(const std::string& name) const {
  Axes axes;
  if (!small.contains(name)) return axes;
  const Shape& a = small.at(name).shape();
  const Shape& b = large.at(name).shape();
  for (int64_t i = 0; i < std::min(std::ssize(a), std::ssize(b)); ++i) {
    if (a[i] != b[i]) axes.push_back(i);
  }
  return axes;
}

RowMixing find_row_mixing(const Graph& graph, const TwoLowerings& lowerings) {
  Analysis analysis(lowerings);
  RowMixing result;
  for (const Node& node : graph.nodes) {
    if (analysis.mixes_rows(node) && !result.node) result.node = node.describe();
  }
  for (const ValueInfo& output : graph.outputs) {
    result.summed_terms[output.name] = analysis.summaries[output.name].sums;
  }
  return result;
}

}  // namespace shoal
