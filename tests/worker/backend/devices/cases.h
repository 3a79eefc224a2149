#pragma once

#include <functional>
#include <string>

#include "tests/support/programs.h"

namespace shoal::testing {

// A program under construction, with a tensor for each of its inputs.
struct Trial {
  Value input(Tensor tensor);
  Value floats(const Shape& shape, double low = -1, double high = 1);
  Value integers(const Shape& shape, int64_t low, int64_t high);

  void expect(Value output) { outputs.push_back(output); }
  // Also the gradients of a weighted sum of it.
  void expect_with_gradients(Value output, const std::vector<Value>& variables);

  Program program;
  std::vector<Tensor> inputs;
  std::vector<Value> outputs;
};

struct Case {
  std::string name;
  std::function<void(Trial&)> build;
  bool has_products = false;  // So lower precisions change it.
};

// Programs that between them use every op, in the forms that back ends tell apart.
std::vector<Case> conformance_cases();

}  // namespace shoal::testing
