#include "worker/lower/rule.h"

#include <fmt/ranges.h>

#include "worker/lower/lowering.h"

namespace shoal::lowering {

Call::Call(Lowering& lowering, const Node& node, int64_t opset, std::vector<Value> operands)
    : node(node),
      opset(opset),
      program(lowering.program),
      options(lowering.options),
      lowering_(lowering),
      operands_(std::move(operands)),
      outputs_(node.outputs.size()) {}

Value Call::operator[](size_t index) const {
  const Value value = optional(index);
  if (!value) throw InputError("input {} is missing", index);
  return value;
}

Value Call::optional(size_t index) const {
  return index < node.own_input_count() ? operands_[index] : Value();
}

std::vector<Value> Call::inputs() const {
  std::vector<Value> values = {(*this)[0]};
  for (size_t i = 1; i < node.own_input_count(); ++i) values.push_back((*this)[i]);
  return values;
}

Tensor Call::content(Value value) const {
  if (value.op() == Op::kSequence) throw InputError("expected a tensor, got a sequence");
  if (!value.instruction().is_constant) {
    Tensor found = options.evaluate(value);
    program.assume(value.id(), found);
    return found;
  }
  if (value.op() != Op::kConstant) program.fold(value.id(), options.evaluate(value));
  return value.instruction().get<TensorSourcePtr>()->load();
}

double Call::number(size_t index) const {
  return constant(index).reshaped({}).to_vector<double>()[0];
}

int64_t Call::whole_number(size_t index) const {
  return constant(index).reshaped({}).to_vector<int64_t>()[0];
}

std::optional<Axes> Call::integers(size_t index, const std::string& attribute) const {
  if (optional(index)) return constant(index).to_vector<int64_t>();
  if (const auto* list = node.find<Axes>(attribute)) return *list;
  return std::nullopt;
}

Axes Call::required_integers(size_t index, const std::string& attribute) const {
  std::optional<Axes> list = integers(index, attribute);
  if (!list) throw InputError("'{}' is missing", attribute);
  return *std::move(list);
}

DType Call::dtype(const std::string& attribute) const {
  const int64_t number = node.require<int64_t>(attribute);
  if (const auto known = dtype_from_number(number)) return *known;
  throw InputError("ONNX element type {} is not supported", number);
}

DType Call::dtype(const std::string& attribute, DType fallback) const {
  return node.attributes.contains(attribute) ? dtype(attribute) : fallback;
}

std::string Call::choice(const std::string& attribute,
                         const std::vector<std::string>& choices) const {
  std::string value = node.get<std::string>(attribute, choices[0]);
  if (std::ranges::count(choices, value) == 0) {
    throw InputError("{} = '{}' is not supported; it may be {}", attribute, value,
                     fmt::join(choices, ", "));
  }
  return value;
}

std::optional<BatchAxis> Call::batch_axis() const {
  const auto found = options.batch_axes.find(node.inputs[0]);
  if (found == options.batch_axes.end()) return std::nullopt;
  return found->second;
}

uint64_t Call::pass() const { return lowering_.pass(); }

Value Call::apply(const std::string& op, std::vector<Value> operands, Attributes attributes) const {
  constexpr int64_t kNewestOpset = INT32_MAX;
  Node other{op, node.name, {}, {node.outputs[0] + "/" + op}, std::move(attributes)};
  for (const Value& operand : operands) other.inputs.emplace_back(operand ? "operand" : "");
  return lowering_.add_node(other, kNewestOpset, std::move(operands))[0];
}

std::vector<Value> Call::run(const Graph& subgraph, const std::vector<Value>& arguments,
                             std::optional<int64_t> pass) const {
  if (subgraph.own_inputs().size() != arguments.size()) {
    throw InputError("its subgraph has {} inputs, not {}", subgraph.own_inputs().size(),
                     arguments.size());
  }
  Scope outer;
  for (size_t i = node.own_input_count(); i < operands_.size(); ++i) {
    outer[node.inputs[i]] = operands_[i];
  }
  Scope scope;
  for (size_t i = 0; i < subgraph.inputs.size(); ++i) {
    const std::string& name = subgraph.inputs[i].name;
    scope[name] = i < arguments.size() ? arguments[i] : outer.at(name);
  }
  lowering_.add_subgraph(subgraph, scope, pass);
  std::vector<Value> values(subgraph.outputs.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = scope.at(subgraph.outputs[i].name);
  return values;
}

void Call::set_output(size_t index, Value value) const {
  if (index < outputs_.size()) outputs_[index] = value;
}

Value Call::results(const std::vector<Value>& values) const {
  for (size_t i = 1; i < values.size(); ++i) set_output(i, values[i]);
  return values.at(0);
}

}  // namespace shoal::lowering
