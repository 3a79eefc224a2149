#pragma once

#include "common/random.h"
#include "worker/program/math.h"
#include "worker/runtime/context.h"

namespace shoal::testing {

// Seeded, uniform in [low, high).
inline Tensor random_tensor(const Shape& shape, uint64_t seed, double low = -1, double high = 1) {
  Tensor tensor(DType::kFloat32, shape);
  uint64_t counter = 0;
  for (float& value : tensor.values<float>()) {
    value = static_cast<float>(low + (high - low) * unit_interval(random_bits(seed, counter++)));
  }
  return tensor;
}

// Compiles the outputs' program once, and runs it on one tensor for each of its inputs.
class Compiled {
 public:
  explicit Compiled(std::vector<Value> outputs, const Context& context = {})
      : outputs_(std::move(outputs)),
        executable_(compile(outputs_[0].program(), outputs_, context)) {}

  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const {
    std::vector<const void*> in(inputs.size());
    std::ranges::transform(inputs, in.begin(), [](const Tensor& it) { return it.bytes().data(); });
    std::vector<Tensor> results;
    std::vector<void*> out;
    out.reserve(outputs_.size());
    for (const Value& output : outputs_) {
      out.push_back(results.emplace_back(output.dtype(), output.shape()).bytes().data());
    }
    executable_->run(in, out);
    return results;
  }

 private:
  std::vector<Value> outputs_;
  std::unique_ptr<Executable> executable_;
};

}  // namespace shoal::testing
