#include "worker/import/paddle/lod.h"

#include <ranges>

#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

// The slot whose LoD the op needs, or nothing.
std::string_view lod_slot(const Op& op) {
  if (op.type == "lstm" || op.type == "gru") return "Input";
  if (op.type.starts_with("sequence_expand")) return "Y";
  const bool is_plain = op.type == "sequence_mask" || op.type == "sequence_unpad";
  return op.type.starts_with("sequence_") && !is_plain ? "X" : "";
}

// The operand that an op's rows come from, or null.
const std::string* main_operand(const Op& op) {
  for (const std::string_view slot : {"Ids", "X", "Input", "Logits"}) {
    if (!names_in(op.inputs, slot).empty()) return names_in(op.inputs, slot).data();
  }
  return nullptr;
}

// Whether each row of the results follows from the same row of the operands.
bool keeps_rows(const Call& call, const Wire& rows) {
  const std::string& type = call.op.type;
  const auto is_among = [&](std::string_view types) {
    return std::ranges::count(words_of(types), type) > 0;
  };
  const auto spares_rows = [&](const Shape& axes, int64_t rank) {
    return !axes.empty() && std::ranges::none_of(axes, [&](int64_t axis) {
      return normalize_axis(axis, rank) == 0;
    });
  };
  if (is_among("concat split softmax log_softmax arg_max")) {
    return spares_rows({call.integer("axis", -1)}, rows.rank());
  }
  if (is_among("slice squeeze squeeze2")) return spares_rows(call.integers("axes"), rows.rank());
  if (is_among("unsqueeze unsqueeze2")) return spares_rows(call.integers("axes"), rows.rank() + 1);
  if (type.starts_with("reduce_")) {
    return !call.flag("reduce_all") && spares_rows(call.integers("dim", Shape{}), rows.rank());
  }
  if (is_among("matmul matmul_v2 mul")) {
    return !call.flag("transpose_X") && !call.flag("trans_x") && call.has("Y") &&
           call.translator.read(names_in(call.op.inputs, "Y")[0]).lod == nullptr;
  }
  return is_pointwise(type) || type.starts_with("elementwise_") ||
         type.starts_with("lookup_table") ||
         is_among(
             "fc linear_v2 sum scale cast assign share_data clip dropout layer_norm prelu "
             "reshape reshape2 one_hot one_hot_v2 cos_sim cvm");
}

Binding flat_input(GraphBuilder& graph, ValueInfo info) {
  const std::string name = info.name;
  info.dimensions->front() = {};
  const Wire rows = graph.input(std::move(info));
  const Wire given = graph.input({name + ".lod", DType::kInt64, dimensions_of({-1})});
  const auto steps_of = [&](const Wire& list) {
    return graph.op("Sub", {slice(graph, list, 0, 1, INT64_MAX), slice(graph, list, 0, 0, -1)});
  };
  // ONNX cannot assert, but a wrong index fails, and the message names the node.
  const Wire end = size_along(graph, rows, 0);
  const Wire first = slice(graph, given, 0, 0, 1);
  const Wire slack =
      concat(graph, {steps_of(given), first, graph.op("Neg", {first}),
                     steps_of(concat(graph, {slice(graph, given, 0, -1, INT64_MAX), end})),
                     steps_of(concat(graph, {end, slice(graph, given, 0, -1, INT64_MAX)}))});
  const Wire is_wrong =
      with_scalar(graph, "Less", reduce(graph, "ReduceMin", slack, {0}, false), 0);
  const Wire choices = unsqueeze(graph, given, {0});
  const Wire choice = graph.cast(is_wrong, DType::kInt64);
  graph.set_origin(fmt::format("{0}.lod must rise from 0 to the number of rows of {0}", name));
  const Wire offsets = graph.op("Gather", {choices, choice});
  graph.set_origin(name);
  const Wire lengths = steps_of(offsets);
  const Wire longest =
      reduce(graph, "ReduceMax", concat(graph, {lengths, graph.integers({1})}), {0}, false);
  const Wire mask = graph.op("Less", {count_to(graph, longest), unsqueeze(graph, lengths, {1})});
  return {rows, std::make_shared<Lod>(mask, offsets)};
}

Binding padded_input(GraphBuilder& graph, const ValueInfo& rows) {
  ValueInfo info = rows;
  std::vector<Dimension>& dimensions = *info.dimensions;
  Shape row_shape = {-1};
  for (const Dimension& dimension : std::span(dimensions).subspan(1))
    row_shape.push_back(dimension.size);
  if (row_shape == Shape{-1, 1}) dimensions.pop_back();
  dimensions.front() = {.symbol = rows.name + ".length"};
  dimensions.insert(dimensions.begin(), {.symbol = "batch"});
  const Wire steps = graph.input(std::move(info));
  if (steps.rank() < 2) throw InputError("input '{}' needs a batch and a length", rows.name);
  Wire mask = graph.op("Not", {with_scalar(graph, "Equal", steps, 0)});
  if (steps.rank() > 2) {
    mask = graph.cast(reduce(graph, "ReduceMax", graph.cast(mask, DType::kFloat32),
                             axes_between(2, steps.rank()), false),
                      DType::kBool);
  }
  // A plain column is no list, so its 0 is a value.
  mask = graph.op("Or", {mask, with_scalar(graph, "Equal", size_along(graph, steps, 1), 1)});
  const auto lod = std::make_shared<Lod>(mask);
  const Wire flat = lod->to_rows(graph, steps);
  return {flat.rank() < std::ssize(row_shape) ? unsqueeze(graph, flat, {1}) : flat, lod};
}

}  // namespace

Wire Lod::to_steps(GraphBuilder& graph, const Wire& rows) const {
  if (!offsets) return regroup(graph, rows, 0, 1, sizes(graph, mask));
  Shape padding(2 * (normalize_axis(-1, rows.rank()) + 1));
  padding.at(rows.rank()) = 1;
  const Wire places = graph.op("Add", {unsqueeze(graph, slice(graph, offsets, 0, 0, -1), {1}),
                                       count_to(graph, size_along(graph, mask, 1))});
  return graph.op("Gather", {graph.op("Pad", {rows, graph.integers(padding)}),
                             graph.op("Where", {mask, places, size_along(graph, rows, 0)})});
}

Wire Lod::to_rows(GraphBuilder& graph, const Wire& steps) const {
  const Wire count = reduce(graph, "ReduceProd", sizes(graph, steps, 0, 2), {0}, true);
  Wire rows = regroup(graph, steps, 0, 2, count);
  if (!offsets) return rows;
  const Wire used = pick(graph, graph.op("NonZero", {reshape(graph, mask, Shape{-1})}), 0);
  return graph.op("Gather", {rows, used});
}

Wire Lod::masked(GraphBuilder& graph, const Wire& steps, const Wire& other) const {
  return graph.op("Where", {unsqueeze(graph, mask, axes_between(2, steps.rank())), steps, other});
}

Wire Lod::lengths(GraphBuilder& graph) const {
  return reduce(graph, "ReduceSum", graph.cast(mask, DType::kInt64), {1}, false);
}

std::set<std::string> variables_with_lod(const Block& block) {
  std::set<std::string> needed;
  // Their rows meet those of a needed one, so they are sequences too if they say that they are.
  std::set<std::string> related;
  for (const Op& op : std::views::reverse(block.ops)) {
    const auto writes = [&](const std::set<std::string>& names) {
      return std::ranges::any_of(op.outputs, [&](const Slot& slot) {
        return std::ranges::any_of(slot.values, [&](const auto& it) { return names.contains(it); });
      });
    };
    if (!lod_slot(op).empty()) {
      const std::vector<std::string>& names = names_in(op.inputs, lod_slot(op));
      needed.insert(names.begin(), names.end());
    } else if (writes(needed) || writes(related)) {
      if (main_operand(op) != nullptr && op.type != "sequence_unpad" && writes(needed)) {
        needed.insert(*main_operand(op));
      }
      for (const Slot& slot : op.inputs) related.insert(slot.values.begin(), slot.values.end());
    }
  }
  for (const auto& [name, variable] : block.variables) {
    if (variable.lod_level > 0 && related.contains(name)) needed.insert(name);
  }
  return needed;
}

Binding sequence_input(GraphBuilder& graph, const ValueInfo& rows, int64_t levels,
                       const ImportOptions& options) {
  const std::string offsets = rows.name + ".lod";
  if (levels > 1) {
    throw InputError("input '{}' has {} levels of LoD, but only one is supported", rows.name,
                     levels);
  }
  if (!rows.dimensions || rows.dimensions->empty()) {
    throw InputError("input '{}' holds sequences, but its shape is not recorded", rows.name);
  }
  if (options.offered.contains(offsets) || options.input_shapes.contains(offsets)) {
    return flat_input(graph, rows);
  }
  const auto offered = options.offered.find(rows.name);
  if (offered != options.offered.end() && !options.input_shapes.contains(rows.name) &&
      offered->second.size() == rows.dimensions->size() &&
      (offered->second.size() != 2 || rows.dimensions->back().size != 1 ||
       offered->second[1] == 1)) {
    throw InputError(
        "input '{}' holds sequences, but has no LoD. Supply '{}', the int64 offsets of its "
        "sequences: [0, 2, 5] means rows 0 to 1 and 2 to 4. Or give it as [batch, length], padded "
        "with 0",
        rows.name, offsets);
  }
  return padded_input(graph, rows);
}

std::shared_ptr<const Lod> lod_in(const Call& call, std::string_view slot) {
  const Wire rows = call.has(slot) ? call.in(slot) : throw InputError("input {} is missing", slot);
  const std::string& name = names_in(call.op.inputs, slot).at(0);
  std::shared_ptr<const Lod> lod = call.translator.read(name).lod;
  if (lod == nullptr || rows.rank() == 0) {
    throw InputError("'{}' has no LoD: only ops that work row by row pass on that of an input",
                     name);
  }
  return lod;
}

std::shared_ptr<const Lod> inherited_lod(const Call& call) {
  const Binding* source = nullptr;
  const auto consider = [&](const std::string& name) {
    const Binding* value = call.translator.find(name);
    if (source == nullptr && value != nullptr && value->lod != nullptr) source = value;
  };
  if (main_operand(call.op) != nullptr) consider(*main_operand(call.op));
  for (const Slot& slot : call.op.inputs) std::ranges::for_each(slot.values, consider);
  if (source == nullptr) return nullptr;
  if (!lod_slot(call.op).empty() || keeps_rows(call, source->wire)) return source->lod;
  if (!source->lod->offsets) {
    throw InputError("it would see the padding of sequences; give them flat, with offsets");
  }
  return nullptr;
}

Wire as_output(GraphBuilder& graph, const Binding& value) {
  if (value.lod == nullptr || value.lod->offsets || value.wire.is_untranslated) return value.wire;
  return value.lod->masked(graph, value.lod->to_steps(graph, value.wire),
                           scalar_like(graph, value.wire, 0));
}

}  // namespace shoal::paddle
