#include "worker/lower/lower.h"

#include <fmt/ranges.h>

#include <set>

#include "worker/lower/rule.h"

namespace shoal {
namespace {

// The condition must follow from shapes, as it does where an exporter guards a Squeeze.
Value chosen_branch(const lowering::Call& call) {
  const Graph& branch =
      *call.node.require<Subgraph>(call.number(0) != 0 ? "then_branch" : "else_branch");
  if (branch.outputs.size() != call.node.outputs.size()) {
    throw InputError("its branch has {} outputs", branch.outputs.size());
  }
  Scope scope;
  for (size_t i = 1; i < call.node.inputs.size(); ++i) scope[call.node.inputs[i]] = call[i];
  lower(branch, call.program, scope, call.options);
  for (size_t i = 1; i < branch.outputs.size(); ++i) {
    call.set_output(i, scope.at(branch.outputs[i].name));
  }
  return scope.at(branch.outputs[0].name);
}

lowering::Rules all_rules() {
  lowering::Rules rules;
  lowering::add_elementwise_rules(rules);
  lowering::add_shape_rules(rules);
  lowering::add_indexing_rules(rules);
  lowering::add_reduction_rules(rules);
  lowering::add_window_rules(rules);
  lowering::add_layer_rules(rules);
  lowering::add_einsum_rule(rules);
  rules["If"] = chosen_branch;
  return rules;
}

// `from_data` names the values that depend on more than the inputs' shapes.
void find_unsupported(const Graph& graph, const lowering::Rules& rules,
                      std::set<std::string_view>& from_data, UnsupportedOps& found) {
  const auto is_data = [&](const std::string& name) { return from_data.contains(name); };
  for (const Node& node : graph.nodes) {
    if (node.op != "Shape" && node.op != "Size" && std::ranges::any_of(node.inputs, is_data)) {
      from_data.insert(node.outputs.begin(), node.outputs.end());
    }
    const bool needs_constant = node.op == "NonZero" || node.op == "If";
    if (!rules.contains(node.op) ||
        (needs_constant && !node.inputs.empty() && is_data(node.inputs[0]))) {
      found[node.op].push_back(node.name.empty() ? node.outputs[0] : node.name);
    }
    for (const Subgraph& branch : node.subgraphs())
      find_unsupported(*branch, rules, from_data, found);
  }
}

}  // namespace

void lower(const Graph& graph, Program& program, Scope& scope, const LoweringOptions& options) {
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
      if (!rules.contains(node.op)) throw InputError("the op is not supported");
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

UnsupportedOps unsupported_ops(const Graph& graph) {
  std::set<std::string_view> from_data;
  for (const ValueInfo& input : graph.inputs) from_data.insert(input.name);
  UnsupportedOps found;
  find_unsupported(graph, all_rules(), from_data, found);
  return found;
}

void require_supported_ops(const Graph& graph) {
  std::vector<std::string> entries;
  for (const auto& [op, nodes] : unsupported_ops(graph)) {
    entries.push_back(
        fmt::format("{} (node '{}'{})", op, nodes[0],
                    nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : ""));
  }
  if (!entries.empty()) {
    throw InputError("{} uses unsupported ops: {}", graph.source, fmt::join(entries, ", "));
  }
}

}  // namespace shoal
