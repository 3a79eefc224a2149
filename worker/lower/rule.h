#pragma once

#include "worker/lower/lower.h"
#include "worker/program/math.h"

namespace shoal::lowering {

class Lowering;

// One node while it is lowered. Every accessor throws InputError for what the node lacks.
//
// Rules see float16 and bfloat16 inputs as float32, and their float32 results are converted back,
// except for the ops that worker/lower/lowering.cc lists.
class Call {
 public:
  // `operands` holds a value, perhaps empty, for each of the node's inputs.
  Call(Lowering& lowering, const Node& node, int64_t opset, std::vector<Value> operands);

  // An input, and the same for one that may be omitted.
  Value operator[](size_t index) const;
  Value optional(size_t index) const;
  std::vector<Value> inputs() const;

  // The content of a value that shapes or control flow depend on. If it follows from the data, the
  // program then holds only for data that gives the same content, so ask for as little as will do:
  // how many elements are selected, not which.
  Tensor content(Value value) const;
  // The same for an input, and for an input of one element.
  Tensor constant(size_t index) const { return content((*this)[index]); }
  double number(size_t index) const;
  int64_t whole_number(size_t index) const;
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
  DType dtype(const std::string& attribute, DType fallback) const;
  // A string attribute that must be one of `choices`, the first being its default.
  std::string choice(const std::string& attribute, const std::vector<std::string>& choices) const;

  // Of the first input, if it is known to have one.
  std::optional<BatchAxis> batch_axis() const;
  // 0 outside loops, and otherwise different for each pass.
  uint64_t pass() const;

  // The first result of another op, as the newest opset defines it.
  Value apply(const std::string& op, std::vector<Value> operands, Attributes attributes = {}) const;
  // The outputs of one of the node's subgraphs, given its own inputs. A loop numbers its passes.
  std::vector<Value> run(const Graph& subgraph, const std::vector<Value>& arguments,
                         std::optional<int64_t> pass = {}) const;

  bool has_output(size_t index) const {
    return index < node.outputs.size() && !node.outputs[index].empty();
  }
  // Defines an output after the first, if the node has it.
  void set_output(size_t index, Value value) const;
  // Sets the later ones and returns the first.
  Value results(const std::vector<Value>& values) const;
  const std::vector<Value>& outputs() const { return outputs_; }

  const Node& node;
  const int64_t opset;
  Program& program;
  const LoweringOptions& options;

 private:
  Lowering& lowering_;
  std::vector<Value> operands_;
  mutable std::vector<Value> outputs_;
};

// Expresses a node in program ops and returns its first output.
using Rule = std::function<Value(const Call&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

}  // namespace shoal::lowering
