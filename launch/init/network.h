#pragma once

#include <string>
#include <vector>

#include "worker/graph/graph.h"

namespace shoal::init {

// A value [batch, width] of a network, or with no name, none.
struct Matrix {
  std::string name;
  int64_t width = 0;

  explicit operator bool() const { return !name.empty(); }
};

// Writes the layers of a new model as ONNX ops. Unlike the importers' GraphBuilder it infers no
// shapes, and so spares the command the loading of ONNX's schemas. Weights are a function of the
// seed and the order of the calls. Not thread-safe.
class Network {
 public:
  explicit Network(uint64_t seed);

  // Both shapes are without the batch.
  void input(const std::string& name, DType dtype, const Shape& row_shape);
  void output(const std::string& name, const std::string& op, const Matrix& value);

  // Each returns its value's name.
  std::string op(const std::string& type, std::vector<std::string> inputs,
                 Attributes attributes = {});
  std::string constant(const Tensor& tensor);
  std::string integers(const Shape& values) { return constant(Tensor::vector(values)); }
  std::string number(double value) { return constant(Tensor::scalar(static_cast<float>(value))); }
  // Drawn from a normal distribution.
  std::string weight(const std::string& name, const Shape& shape, double deviation,
                     double mean = 0);
  std::string sum(const std::string& value, int64_t axis, bool keeps_axis);
  // Of those that are not empty. Empty if all are.
  std::string add(const std::vector<std::string>& terms);

  // Side by side, without those that are none.
  Matrix concatenate(const std::vector<Matrix>& parts);
  // As torch.nn.Linear, with NAME.weight and NAME.bias. The weights' deviation is `gain` over the
  // root of the input's width.
  Matrix linear(const std::string& name, const Matrix& input, int64_t width, double gain);
  Matrix linear_without_bias(const std::string& name, const Matrix& input, int64_t width,
                             double gain);
  // Linear layers NAME.0, NAME.1..., each with a ReLU.
  Matrix perceptron(const std::string& name, Matrix input, const std::vector<int64_t>& widths);

  // Without the nodes that no output needs. The network is spent afterwards.
  Graph finish();

 private:
  std::string layer_weight(const std::string& name, const Matrix& input, int64_t width,
                           double gain);

  uint64_t seed_;
  Graph graph_;
};

}  // namespace shoal::init
