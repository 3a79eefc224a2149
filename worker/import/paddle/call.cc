#include "worker/import/paddle/call.h"

#include "worker/import/paddle/ops/emit.h"
#include "worker/import/paddle/translator.h"

namespace shoal::paddle {
namespace {

template <typename Value>
Value present_or(std::optional<Value> found, std::optional<Value> fallback, std::string_view name) {
  if (!found && !fallback) throw InputError("attribute '{}' is missing", name);
  return found ? *std::move(found) : *std::move(fallback);
}

template <typename Number>
std::optional<Number> only_number(const std::optional<std::vector<Number>>& numbers,
                                  std::string_view name) {
  if (!numbers) return std::nullopt;
  if (numbers->size() != 1) throw InputError("attribute '{}' must be one number", name);
  return numbers->front();
}

std::optional<std::string_view> first_filled(const Call& call, std::string_view name,
                                             Call::SlotNames slots) {
  for (const std::string_view slot : slots) {
    if (call.has(slot)) return slot;
  }
  return call.has(name) ? std::optional(name) : std::nullopt;
}

}  // namespace

Call::Call(Translator& translator, const Op& op)
    : op(op), graph(translator.graph()), translator(translator) {}

Wire Call::in(std::string_view slot) const {
  const Wires wires = all(slot);
  if (wires.size() != 1) throw InputError("input {} has {} variables, not 1", slot, wires.size());
  return wires[0];
}

Wires Call::all(std::string_view slot) const {
  if (const auto found = replaced_.find(slot); found != replaced_.end()) return {found->second};
  const std::vector<std::string>& names = names_in(op.inputs, slot);
  Wires wires(names.size());
  std::ranges::transform(names, wires.begin(),
                         [&](const std::string& name) { return translator.read(name).wire; });
  return wires;
}

template <typename Number>
std::optional<std::vector<Number>> Call::find_numbers(std::string_view name) const {
  if (has(name)) {
    std::vector<Number> numbers;
    for (const Wire& part : all(name)) {
      if (!part.content) throw InputError("'{}' must be a constant", name);
      std::ranges::copy(part.content->to_vector<Number>(), std::back_inserter(numbers));
    }
    return numbers;
  }
  const auto found = op.attributes.find(name);
  if (found == op.attributes.end()) return std::nullopt;
  const Tensor numbers = std::visit(
      [&]<typename Value>(const Value& value) -> Tensor {
        if constexpr (std::is_arithmetic_v<Value>) {
          return Tensor::scalar(value);
        } else if constexpr (std::is_same_v<Value, Shape> ||
                             std::is_same_v<Value, std::vector<double>>) {
          return Tensor::vector(value);
        } else {
          throw InputError("attribute '{}' must be numeric", name);
        }
      },
      found->second);
  return numbers.to_vector<Number>();
}

bool Call::has_attribute(std::string_view name) const {
  return has(name) || op.attributes.contains(name);
}

bool Call::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback ? 1 : 0) != 0;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return present_or(only_number(find_numbers<int64_t>(name), name), fallback, name);
}

double Call::number(std::string_view name, std::optional<double> fallback) const {
  return present_or(only_number(find_numbers<double>(name), name), fallback, name);
}

Shape Call::integers(std::string_view name, std::optional<Shape> fallback) const {
  return present_or(find_numbers<int64_t>(name), std::move(fallback), name);
}

std::vector<double> Call::numbers(std::string_view name,
                                  std::optional<std::vector<double>> fallback) const {
  return present_or(find_numbers<double>(name), std::move(fallback), name);
}

std::string Call::text(std::string_view name, const char* fallback) const {
  const auto found = op.attributes.find(name);
  if (found == op.attributes.end()) {
    if (fallback == nullptr) throw InputError("attribute '{}' is missing", name);
    return fallback;
  }
  const auto* text = std::get_if<std::string>(&found->second);
  if (text == nullptr) throw InputError("attribute '{}' must be text", name);
  return *text;
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) const {
  const bool is_named = op.find<std::string>(name) != nullptr;
  if (is_named ? text(name).starts_with("Undefined") : integer(name, -1) == -1) {
    return present_or<DType>(std::nullopt, fallback, name);
  }
  const std::optional<DType> dtype =
      is_named ? dtype_of_name(text(name)) : dtype_of_code(integer(name));
  if (!dtype) {
    throw InputError("element type {} is unsupported",
                     is_named ? text(name) : std::to_string(integer(name)));
  }
  return *dtype;
}

Wire Call::list(std::string_view name, SlotNames slots) const {
  const std::optional<std::string_view> slot = first_filled(*this, name, slots);
  if (!slot) return graph.integers(integers(name));
  Wires parts = all(*slot);
  for (Wire& part : parts) {
    part = graph.cast(part, DType::kInt64);
    // The items of a list have one element each.
    if (parts.size() > 1 || part.rank() != 1) {
      part = reshape(graph, part, Shape{parts.size() > 1 || part.rank() == 0 ? 1 : -1});
    }
  }
  return concat(graph, parts);
}

Wire Call::scalar(DType dtype, std::string_view name, SlotNames slots,
                  std::optional<double> fallback) const {
  if (const std::optional<std::string_view> slot = first_filled(*this, name, slots)) {
    return graph.cast(as_scalar(graph, in(*slot)), dtype);
  }
  if (dtype == DType::kInt64 && has_attribute(name)) {
    return graph.constant(Tensor::scalar(integer(name)));
  }
  return graph.scalar(dtype, number(name, fallback));
}

void Call::set_all(std::string_view slot, const Wires& values) {
  const size_t count = names_in(op.outputs, slot).size();
  if (count != 0 && count != values.size()) {
    throw InputError("output {} has {} variables, not {}", slot, count, values.size());
  }
  results_[std::string(slot)] = values;
}

Wire Call::result(std::string_view slot) const {
  const auto found = results_.find(slot);
  if (found == results_.end() || found->second.empty()) throw InputError("it gives no {}", slot);
  return found->second[0];
}

void Call::replace(std::string_view slot, const Wire& value) {
  replaced_[std::string(slot)] = value;
}

}  // namespace shoal::paddle
