#include "worker/graph/passes.h"

#include <fmt/ranges.h>

#include <queue>
#include <ranges>
#include <unordered_map>

#include "common/error.h"

namespace shoal {

void verify(const Graph& graph) {
  std::unordered_set<std::string_view> defined;
  const auto define = [&](const std::string& name) {
    if (!name.empty() && !defined.insert(name).second) {
      throw InputError("{}: value '{}' is defined twice", graph.source, name);
    }
  };
  for (const ValueInfo& input : graph.inputs) define(input.name);
  for (const Initializer& initializer : graph.initializers) define(initializer.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& input : node.inputs) {
      if (!input.empty() && !defined.contains(input)) {
        throw InputError("{}: {} reads '{}', which nothing before it defines", graph.source,
                         node.describe(), input);
      }
    }
    if (node.outputs.empty()) {
      throw InputError("{}: {} has no output", graph.source, node.describe());
    }
    for (const std::string& output : node.outputs) define(output);
  }
  if (graph.outputs.empty()) throw InputError("{}: the graph has no outputs", graph.source);
  for (const ValueInfo& output : graph.outputs) {
    if (!defined.contains(output.name)) {
      throw InputError("{}: nothing defines the output '{}'", graph.source, output.name);
    }
  }
}

void sort_nodes(std::vector<Node>& nodes) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) makers.emplace(output, i);
  }
  makers.erase("");
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> awaited(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& input : nodes[i].inputs) {
      const auto maker = makers.find(input);
      if (maker == makers.end()) continue;
      readers[maker->second].push_back(i);
      ++awaited[i];
    }
    if (awaited[i] == 0) ready.push(i);
  }
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const size_t reader : readers[next]) {
      --awaited[reader];
      if (awaited[reader] == 0) ready.push(reader);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (awaited[i] > 0) sorted.push_back(std::move(nodes[i]));
  }
  nodes = std::move(sorted);
}

std::unordered_set<std::string> values_read(const Graph& graph) {
  std::unordered_set<std::string> read;
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  for (const Node& node : graph.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  return read;
}

void drop_unread_nodes(Graph& graph) {
  std::unordered_set<std::string> needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  const auto is_unread = [&](const Node& node) {
    return std::ranges::none_of(
        node.outputs, [&](const auto& name) { return !name.empty() && needed.contains(name); });
  };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (!is_unread(node)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(graph.nodes, is_unread);
}

Graph select_outputs(Graph graph, const std::vector<std::string>& outputs) {
  std::vector<ValueInfo> selected;
  for (const std::string& name : outputs) {
    if (name.empty() || graph.unused_name(name) == name) {
      throw InputError("{} has no value named '{}'; its outputs are {}", graph.source, name,
                       fmt::join(graph.output_names(), ", "));
    }
    const auto declared = std::ranges::find(graph.outputs, name, &ValueInfo::name);
    selected.push_back(declared != graph.outputs.end() ? *declared : ValueInfo{.name = name});
  }
  graph.outputs = std::move(selected);

  drop_unread_nodes(graph);
  const std::unordered_set<std::string> read = values_read(graph);
  const auto is_unused = [&](const auto& value) { return !read.contains(value.name); };
  std::erase_if(graph.inputs, is_unused);
  std::erase_if(graph.initializers, is_unused);
  return graph;
}

namespace {

void leave_training_mode(Graph& graph) {
  std::unordered_set<std::string> read = values_read(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "Dropout" && !node.inputs.empty()) {
      node.inputs.resize(1);
      const bool mask_is_read = node.outputs.size() > 1 && read.contains(node.outputs[1]);
      if (!mask_is_read) node = {"Identity", node.name, node.inputs, {node.outputs[0]}};
    }
    if (node.op == kStopGradientOp) node.op = "Identity";
    if (is_training_batch_norm(node)) {
      node.attributes.erase("training_mode");
      node.outputs.resize(1);
    }
    for (auto& [name, attribute] : node.attributes) {
      if (auto* branch = std::get_if<Subgraph>(&attribute)) {
        Graph copy = **branch;
        leave_training_mode(copy);
        *branch = std::make_shared<Graph>(std::move(copy));
      }
    }
  }
  // Dropout's settings are now unused, which other runtimes warn about.
  read = values_read(graph);
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.op == "Constant" && !read.contains(node.outputs[0]);
  });
}

}  // namespace

Graph inference_form(Graph graph) {
  leave_training_mode(graph);
  // Some exporters list the updated statistics among the outputs.
  std::erase_if(graph.outputs, [&](const ValueInfo& output) {
    return graph.unused_name(output.name) == output.name;
  });
  verify(graph);
  return graph;
}

bool is_training_batch_norm(const Node& node) {
  // Before opset 14 the extra outputs are the only sign.
  return node.op == "BatchNormalization" && (node.flag("training_mode") || node.outputs.size() > 1);
}

}  // namespace shoal
