#include "worker/lower/rule.h"

#include <fmt/ranges.h>

namespace shoal::lowering {

Value Call::operator[](size_t index) const {
  const Value value = optional(index);
  if (!value) throw InputError("input {} is missing", index);
  return value;
}

Value Call::optional(size_t index) const {
  if (index >= node.inputs.size() || node.inputs[index].empty()) return {};
  return scope_.at(node.inputs[index]);
}

std::vector<Value> Call::inputs() const {
  std::vector<Value> values = {(*this)[0]};
  for (size_t i = 1; i < node.inputs.size(); ++i) values.push_back((*this)[i]);
  return values;
}

Tensor Call::constant(size_t index) const {
  const Value value = (*this)[index];
  if (!value.instruction().is_constant) {
    throw InputError("'{}' depends on the data, but must follow from constants and input shapes",
                     node.inputs[index]);
  }
  if (value.op() != Op::kConstant) program.fold(value.id(), options.evaluate(value));
  return value.instruction().get<TensorSourcePtr>()->load();
}

double Call::number(size_t index) const {
  return constant(index).reshaped({}).to_vector<double>()[0];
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

void Call::set_output(size_t index, Value value) const {
  if (index < node.outputs.size() && !node.outputs[index].empty()) {
    scope_[node.outputs[index]] = value;
  }
}

}  // namespace shoal::lowering
