#pragma once

#include "worker/lower/lower.h"
#include "worker/program/math.h"

namespace shoal::lowering {

// One node while it is lowered. Every accessor throws InputError for what the node lacks.
class Call {
 public:
  Call(const Node& node, int64_t opset, Program& program, Scope& scope,
       const LoweringOptions& options)
      : node(node), opset(opset), program(program), options(options), scope_(scope) {}

  // An input, and the same for one that may be omitted.
  Value operator[](size_t index) const;
  Value optional(size_t index) const;
  std::vector<Value> inputs() const;

  // The content of an input that shapes depend on.
  Tensor constant(size_t index) const;
  double number(size_t index) const;
  // A list that is input `index` in newer opsets and `attribute` in older ones.
  std::optional<Axes> integers(size_t index, const std::string& attribute) const;
  Axes required_integers(size_t index, const std::string& attribute) const;

  int64_t integer(const std::string& attribute, int64_t fallback) const {
    return node.get<int64_t>(attribute, fallback);
  }
  double real(const std::string& attribute, float fallback) const {
    return node.get<float>(attribute, fallback);
  }
  DType dtype(const std::string& attribute) const;
  // A string attribute that must be one of `choices`, the first being its default.
  std::string choice(const std::string& attribute, const std::vector<std::string>& choices) const;

  // Of the first input, if it is known to have one.
  std::optional<BatchAxis> batch_axis() const;

  // Defines an output after the first, if the node has it.
  void set_output(size_t index, Value value) const;

  const Node& node;
  const int64_t opset;
  Program& program;
  const LoweringOptions& options;

 private:
  Scope& scope_;
};

// Expresses a node in program ops and returns its first output.
using Rule = std::function<Value(const Call&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

void add_elementwise_rules(Rules& rules);
void add_shape_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_window_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_einsum_rule(Rules& rules);

}  // namespace shoal::lowering
