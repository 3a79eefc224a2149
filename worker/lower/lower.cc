#include "worker/lower/lower.h"

#include <fmt/ranges.h>

#include <set>

#include "worker/lower/rule.h"

namespace shoal {
namespace {

lowering::Rules all_rules() {
  lowering::Rules rules;
  lowering::add_elementwise_rules(rules);
  lowering::add_shape_rules(rules);
  lowering::add_indexing_rules(rules);
  lowering::add_reduction_rules(rules);
  lowering::add_window_rules(rules);
  lowering::add_layer_rules(rules);
  return rules;
}

}  // namespace

void lower(const Graph& graph, Program& program, Scope& scope, const LoweringOptions& options) {
  require_supported_ops(graph);
  const lowering::Rules rules = all_rules();
  for (const Initializer& initializer : graph.initializers) {
    if (!scope.contains(initializer.name)) {
      scope[initializer.name] = program.constant(initializer.data);
    }
  }
  const auto is_missing = [&](const std::string& name) {
    return !name.empty() && !scope.contains(name);
  };
  for (const Node& node : graph.nodes) {
    const std::string origin = fmt::format("{}: {}", graph.source, node.describe());
    program.set_origin(origin);
    try {
      if (const auto missing = std::ranges::find_if(node.inputs, is_missing);
          missing != node.inputs.end()) {
        throw InputError("it reads '{}', an optional output that is not supported", *missing);
      }
      const lowering::Call call(node, graph.opset, program, scope, options);
      call.set_output(0, rules.at(node.op)(call));
    } catch (const InputError& error) {
      throw InputError("{}: {}", origin, error.what());
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (is_missing(output.name)) {
      throw InputError("{}: '{}' is an optional output that is not supported", graph.source,
                       output.name);
    }
  }
  program.set_origin(graph.source);
}

std::map<std::string, int> unsupported_ops(const Graph& graph) {
  const lowering::Rules rules = all_rules();
  std::map<std::string, int> counts;
  std::set<std::string_view> from_data;
  for (const ValueInfo& input : graph.inputs) from_data.insert(input.name);
  for (const Node& node : graph.nodes) {
    const bool reads_data = node.op != "Shape" && node.op != "Size" &&
                            std::ranges::any_of(node.inputs, [&](const std::string& name) {
                              return from_data.contains(name);
                            });
    if (reads_data) from_data.insert(node.outputs.begin(), node.outputs.end());
    if (!rules.contains(node.op) || (node.op == "NonZero" && reads_data)) ++counts[node.op];
  }
  return counts;
}

void require_supported_ops(const Graph& graph) {
  std::vector<std::string> entries;
  for (const auto& [op, count] : unsupported_ops(graph)) {
    const Node& first = *std::ranges::find(graph.nodes, op, &Node::op);
    entries.push_back(fmt::format("{} (node '{}'{})", op,
                                  first.name.empty() ? first.outputs[0] : first.name,
                                  count > 1 ? fmt::format(" and {} more", count - 1) : ""));
  }
  if (!entries.empty()) {
    throw InputError("{} uses unsupported ops: {}", graph.source, fmt::join(entries, ", "));
  }
}

}  // namespace shoal
