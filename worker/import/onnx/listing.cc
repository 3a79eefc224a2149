#include "worker/import/onnx/listing.h"

#include <fmt/ranges.h>

namespace shoal::onnx_import {
namespace {

template <typename List>
std::string list_text(const List& list) {
  constexpr int kShown = 16;
  const auto end = list.begin() + std::min(list.size(), kShown);
  return fmt::format("[{}{}]", fmt::join(list.begin(), end, ", "),
                     end != list.end() ? ", ..." : "");
}

std::string attribute_text(const onnx::AttributeProto& attribute) {
  using Proto = onnx::AttributeProto;
  if (!attribute.ref_attr_name().empty()) return "@" + attribute.ref_attr_name();
  switch (attribute.type()) {  // clang-format off
    case Proto::INT: return fmt::to_string(attribute.i());
    case Proto::FLOAT: return fmt::to_string(attribute.f());
    case Proto::STRING: return attribute.s();
    case Proto::INTS: return list_text(attribute.ints());
    case Proto::FLOATS: return list_text(attribute.floats());
    case Proto::STRINGS: return list_text(attribute.strings());
    case Proto::TENSOR: return "tensor " + list_text(attribute.t().dims());
    case Proto::GRAPH: return "subgraph";
    default: return std::string(Proto::AttributeType_Name(attribute.type()));
  }  // clang-format on
}

std::vector<SourceOp::Slot> numbered_slots(
    const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::vector<SourceOp::Slot> slots;
  for (int i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) slots.push_back({std::to_string(i), {names[i]}});
  }
  return slots;
}

void list_nodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                const std::string& place, std::vector<SourceOp>& listing) {
  for (const onnx::NodeProto& node : nodes) {
    SourceOp op{place, qualified_op(node.domain(), node.op_type()), node.name(),
                numbered_slots(node.input()), numbered_slots(node.output())};
    for (const auto& it : node.attribute()) op.attributes[it.name()] = attribute_text(it);
    listing.push_back(std::move(op));
    const bool is_named = !node.name().empty() || node.output().empty();
    for (const auto& it : node.attribute()) {
      if (!it.has_g()) continue;
      list_nodes(it.g().node(),
                 fmt::format("{} of {}", it.name(), is_named ? node.name() : node.output(0)),
                 listing);
    }
  }
}

}  // namespace

void list_ops(const onnx::ModelProto& model, std::vector<SourceOp>& listing) {
  list_nodes(model.graph().node(), "", listing);
  for (const onnx::FunctionProto& function : model.functions()) {
    list_nodes(function.node(), "function " + qualified_op(function.domain(), function.name()),
               listing);
  }
}

}  // namespace shoal::onnx_import
