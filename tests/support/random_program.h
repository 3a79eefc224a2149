#pragma once

#include <random>

#include "tests/support/programs.h"

namespace shoal::testing {

// Grows a program whose values all have one number of elements, in changing shapes and layouts.
class RandomProgram {
 public:
  RandomProgram(uint64_t seed, const Shape& shape) : random_(seed) {
    values = {input(shape), input(shape)};
    for (int i = 0; i < 14; ++i) values.push_back(next());
  }

  Program program;
  std::vector<Tensor> inputs;
  std::vector<Value> values;

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  Value input(const Shape& shape) {
    inputs.push_back(random_tensor(shape, random_()));
    return below(4) == 0 && !values.empty() ? constant_of_last_input()
                                            : program.input(DType::kFloat32, shape);
  }
  Value constant_of_last_input() {
    const Value constant = program.constant(inputs.back());
    inputs.pop_back();
    return constant;
  }

  Value next() {
    const Value x = values[values.size() - 1 - below(2)];
    const Value other = reshape(values[below(std::ssize(values))], x.shape());
    const int64_t axis = below(4);
    const int64_t size = x.shape()[axis];
    const int64_t channels = x.shape()[1];
    Axes order = axis_range(0, 4);
    std::shuffle(order.begin(), order.end(), random_);
    Axes picks(size);
    for (int64_t& pick : picks) pick = below(size);
    const Value indices = program.constant(Tensor::vector(picks));
    const Window same{{3, 1}, {1, 1}, {1, 1}, {1, 0}, {1, 0}};
    switch (below(12)) {  // clang-format off
      case 0: return unary(Op::kTanh, x) * other + x;
      case 1: return where(less(x, other), other, x * 0.5);
      case 2: return transpose(x, order);
      case 3: return reshape(x, transpose(x, order).shape());
      case 4: return x - mean(other, {axis, below(4)});
      case 5: return slice(x, {axis, size - 1, -1}, size);
      case 6: return concat({narrow(other, axis, size / 2, size - size / 2), narrow(x, axis, 0, size / 2)}, axis);
      case 7: return slice_add(x, narrow(other, axis, 0, (size + 1) / 2), {axis, 0, 2});
      case 8: return scatter(Op::kScatterAdd, x, indices, gather(other, indices, axis) * 0.1, axis);
      case 9: return pool(Op::kAveragePool, x, same);
      case 10: return unary(Op::kRelu, conv(x, input({channels, channels, 3, 1}) * 0.1, input({channels}), same) *
                                       input({channels, 1, 1}) + other);
      default: {
        const Value weights = swap_last_two(input({x.shape()[3], x.shape()[3]}) * 0.1);
        const Value product = matmul(flatten(x, 3), weights) + input({x.shape()[3]});
        return reshape(unary(Op::kSigmoid, product * flatten(other, 3)), x.shape());
      }
    }  // clang-format on
  }

  std::mt19937_64 random_;
};

}  // namespace shoal::testing
