#include "worker/graph/graph.h"

#include <fmt/ranges.h>

#include "common/error.h"

namespace shoal {
namespace {

template <typename T>
const T* find_named(const std::vector<T>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &T::name);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

std::string describe_shape(const ValueInfo& info) {
  if (!info.dimensions) return "?";
  std::vector<std::string> parts;
  for (const Dimension& dimension : *info.dimensions) {
    if (dimension.size >= 0) {
      parts.push_back(std::to_string(dimension.size));
    } else {
      parts.push_back(dimension.symbol.empty() ? "?" : dimension.symbol);
    }
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

std::vector<Subgraph> Node::subgraphs() const {
  std::vector<Subgraph> found;
  for (const auto& [key, value] : attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&value)) found.push_back(*graph);
  }
  return found;
}

std::string Node::describe() const {
  return fmt::format("node '{}' ({})", name.empty() && !outputs.empty() ? outputs[0] : name, op);
}

void Node::fail_attribute(const std::string& key, std::string_view problem) const {
  throw InputError("attribute '{}' of {} {}", key, op, problem);
}

const Initializer* Graph::find_initializer(std::string_view name) const {
  return find_named(initializers, name);
}

const ValueInfo* Graph::find_input(std::string_view name) const { return find_named(inputs, name); }

std::vector<std::string> Graph::output_names() const {
  std::vector<std::string> names;
  names.reserve(outputs.size());
  for (const ValueInfo& output : outputs) names.push_back(output.name);
  return names;
}

std::string Graph::unused_name(const std::string& wanted) const {
  std::string name = wanted;
  const auto defines = [&](const Node& node) { return std::ranges::count(node.outputs, name) > 0; };
  while (find_input(name) || find_initializer(name) || std::ranges::any_of(nodes, defines)) {
    name += '_';
  }
  return name;
}

}  // namespace shoal
