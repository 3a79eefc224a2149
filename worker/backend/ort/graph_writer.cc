#include "worker/backend/ort/graph_writer.h"

namespace shoal::ort {

Name GraphWriter::input(DType dtype, const Shape& shape) {
  graph_.inputs.push_back({new_name(), dtype, dimensions_of(shape)});
  return graph_.inputs.back().name;
}

size_t GraphWriter::output(const Name& value, DType dtype, const Shape& shape) {
  const auto [entry, is_new] = output_places_.try_emplace(value, graph_.outputs.size());
  // The value may be an input, whose name an output cannot share.
  if (is_new) graph_.outputs.push_back({add("Identity", {value}), dtype, dimensions_of(shape)});
  return entry->second;
}

Name GraphWriter::constant(Tensor tensor) {
  graph_.initializers.push_back({new_name(), in_memory(std::move(tensor))});
  return graph_.initializers.back().name;
}

Name GraphWriter::add(std::string op, std::vector<Name> inputs, Attributes attributes) {
  graph_.nodes.push_back({std::move(op), new_name(), std::move(inputs), {}, std::move(attributes)});
  return add_result();
}

Name GraphWriter::add_result() { return graph_.nodes.back().outputs.emplace_back(new_name()); }

// Providers leave a node to the CPU if it reads an empty tensor, such as a scalar's shape.
Name GraphWriter::reshape(const Name& x, const Shape& shape) {
  return shape.empty() ? add("Squeeze", {x}) : add("Reshape", {x, integers(shape)});
}

Name GraphWriter::transpose(const Name& x, const Axes& permutation) {
  return add("Transpose", {x}, {{"perm", permutation}});
}

}  // namespace shoal::ort
