#include "worker/lower/all_rules.h"
#include "worker/program/sequence.h"

namespace shoal::lowering {
namespace {

Value tensor_input(const Call& call, size_t index) {
  if (is_sequence(call[index])) throw InputError("input {} must be a tensor", index);
  return call[index];
}

// Input `index` as a place from 0 to `last`, which is also its default.
int64_t place_in(const Call& call, size_t index, int64_t length, int64_t last) {
  const int64_t given =
      call.optional(index)
          ? call.content(tensor_input(call, index)).reshaped({}).to_vector<int64_t>()[0]
          : last;
  const int64_t place = given < 0 ? given + length : given;
  if (place < 0 || place > last) {
    throw InputError("position {} is out of range for a sequence of {}", given, length);
  }
  return place;
}

Value with_inserted(const Call& call) {
  std::vector<Value> elements = elements_of(call[0]);
  const int64_t length = std::ssize(elements);
  elements.insert(elements.begin() + place_in(call, 2, length, length), call[1]);
  return sequence_of(call.program, call[0].dtype(), elements);
}

Value with_erased(const Call& call) {
  std::vector<Value> elements = elements_of(call[0]);
  const int64_t length = std::ssize(elements);
  elements.erase(elements.begin() + place_in(call, 1, length, length - 1));
  return sequence_of(call.program, call[0].dtype(), elements);
}

Value element_at(const Call& call) {
  const std::vector<Value> elements = elements_of(call[0]);
  return elements[place_in(call, 1, std::ssize(elements), std::ssize(elements) - 1)];
}

Value split_to_sequence(const Call& call) {
  const Value x = tensor_input(call, 0);
  const int64_t axis = x.axis(call.integer("axis", 0));
  const int64_t size = x.shape()[axis];
  const bool has_list = call.optional(1) && call[1].rank() > 0;
  Axes lengths =
      call.optional(1) ? call.content(tensor_input(call, 1)).to_vector<int64_t>() : Axes{1};
  if (!has_list && lengths[0] < 1) throw InputError("the parts must have a positive length");
  const bool drops_axis = !call.optional(1) && !call.node.flag("keepdims", true);
  std::vector<Value> parts;
  int64_t start = 0;
  while (has_list ? parts.size() < lengths.size() : start < size) {
    const int64_t length = has_list ? lengths[parts.size()] : std::min(lengths[0], size - start);
    const Value part = narrow(x, axis, start, length);
    parts.push_back(drops_axis ? squeeze(part, {axis}) : part);
    start += length;
  }
  if (start != size) throw InputError("the parts add up to {}, not {}", start, size);
  return sequence_of(call.program, x.dtype(), parts);
}

Value concat_from_sequence(const Call& call) {
  std::vector<Value> parts = elements_of(call[0]);
  const int64_t axis = call.node.require<int64_t>("axis");
  if (call.node.flag("new_axis")) {
    for (Value& part : parts) part = unsqueeze(part, axis);
  }
  return concat(parts, axis);
}

Value sequence_map(const Call& call) {
  const Graph& body = *call.node.require<Subgraph>("body");
  const size_t length = elements_of(call[0]).size();
  if (body.outputs.size() != call.node.outputs.size()) {
    throw InputError("its body has {} outputs", body.outputs.size());
  }
  std::vector<std::vector<Value>> mapped(body.outputs.size());
  for (size_t place = 0; place < length; ++place) {
    std::vector<Value> arguments = call.inputs();
    for (Value& argument : arguments) {
      if (!is_sequence(argument)) continue;
      if (elements_of(argument).size() != length) throw InputError("its inputs differ in length");
      argument = argument.operand(place);
    }
    const std::vector<Value> outputs = call.run(body, arguments, place);
    for (size_t i = 0; i < mapped.size(); ++i) mapped[i].push_back(outputs[i]);
  }
  std::vector<Value> results(mapped.size());
  for (size_t i = 0; i < mapped.size(); ++i) {
    results[i] = sequence_of(call.program,
                             length > 0 ? mapped[i][0].dtype() : body.outputs[i].dtype, mapped[i]);
  }
  return call.results(results);
}

}  // namespace

void add_sequence_rules(Rules& rules) {
  rules["SequenceEmpty"] = [](const Call& call) {
    return sequence_of(call.program, call.dtype("dtype", DType::kFloat32), {});
  };
  rules["SequenceConstruct"] = [](const Call& call) {
    return sequence_of(call.program, call[0].dtype(), call.inputs());
  };
  rules["SequenceLength"] = [](const Call& call) {
    return call.program.constant(Tensor::scalar<int64_t>(std::ssize(elements_of(call[0]))));
  };
  rules["SequenceInsert"] = with_inserted;
  rules["SequenceErase"] = with_erased;
  rules["SequenceAt"] = element_at;
  rules["SequenceMap"] = sequence_map;
  rules["SplitToSequence"] = split_to_sequence;
  rules["ConcatFromSequence"] = concat_from_sequence;
}

}  // namespace shoal::lowering
