#pragma once

#include "worker/graph/graph.h"
#include "worker/program/program.h"

namespace shoal::ort {

// A value of the graph being written.
using Name = std::string;

// Appends ONNX nodes to a graph, naming their results.
class GraphWriter {
 public:
  GraphWriter() { graph_.opset = 17; }  // ScatterElements adds from 16 on.

  Name input(DType dtype, const Shape& shape);
  // Returns its place among the outputs. Some providers fill only one of two equal outputs, so a
  // value that is given again keeps its place.
  size_t output(const Name& value, DType dtype, const Shape& shape);
  Name constant(Tensor tensor);
  Name scalar(double number, DType dtype) { return constant(Tensor::scalar(number).cast(dtype)); }
  Name integers(const std::vector<int64_t>& values) { return constant(Tensor::vector(values)); }

  Name add(std::string op, std::vector<Name> inputs, Attributes attributes = {});
  // Asks the last node for one more result.
  Name add_result();

  Name reshape(const Name& x, const Shape& shape);
  Name transpose(const Name& x, const Axes& permutation);
  Name expand(const Name& x, const Shape& shape) { return add("Expand", {x, integers(shape)}); }

  Graph finish() { return std::move(graph_); }

 private:
  Name new_name() { return fmt::format("v{}", names_++); }

  Graph graph_;
  int64_t names_ = 0;
  std::map<Name, size_t> output_places_;
};

}  // namespace shoal::ort
