#include "worker/import/onnx/rewrites.h"

#include "common/error.h"
#include "worker/program/math.h"

namespace shoal::onnx_import {
namespace {

// Appends the helpers of one node.
struct HelperWriter {
  std::string stem;
  std::vector<Node>& nodes;
  const FreshName& fresh;

  std::string operator()(const std::string& op, std::vector<std::string> inputs,
                         Attributes attributes = {}) const {
    std::string name = fresh(stem + "/" + op);
    nodes.push_back({op, name, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }
};

// Before opset 7 the second operand could start at any axis of the first. With all axes reversed
// that is ordinary broadcasting, whatever the ranks.
void broadcast_from_axis(Node& node, int64_t axis, const HelperWriter& add) {
  constexpr int64_t kLargestAxis = 32;
  if (node.inputs.size() != 2 || axis < 0 || axis > kLargestAxis) {
    throw InputError("broadcasting from axis {} is not supported", axis);
  }
  const std::string first = node.inputs[0];
  const std::string second =
      axis == 0 ? node.inputs[1]
                : add("Unsqueeze", {node.inputs[1]}, {{"axes", axis_range(0, axis)}});
  const std::string reversed =
      add(node.op, {add("Transpose", {first}), add("Transpose", {second})});
  node = {
      "Reshape", node.name, {add("Transpose", {reversed}), add("Shape", {first})}, node.outputs};
}

void upgrade_old_node(Node& node, int64_t opset, const HelperWriter& add) {
  const std::map<std::string_view, int64_t> first_opsets = {
      {"Cast", 6}, {"Tile", 6}, {"GRU", 3}, {"LpPool", 2}, {"GlobalLpPool", 2}, {"Pad", 2}};
  const auto first = first_opsets.find(node.op);
  if (first != first_opsets.end() && opset < first->second) {
    throw InputError("{} of opset {} is not supported", node.op, opset);
  }
  const bool broadcasts = node.flag("broadcast");
  for (const char* gone : {"broadcast", "consumed_inputs", "is_test", "output_sequence"}) {
    node.attributes.erase(gone);
  }
  if (broadcasts && node.attributes.contains("axis")) {
    broadcast_from_axis(node, node.require<int64_t>("axis"), add);
  } else if (node.op == "PRelu") {
    broadcast_from_axis(node, 1, add);
  } else if (node.op == "Concat") {
    node.attributes.try_emplace("axis", int64_t{1});
  } else if (node.op == "Reshape" && opset < 5) {
    const Tensor shape = Tensor::vector(node.require<Shape>("shape"));
    node.inputs.push_back(add("Constant", {}, {{"value", in_memory(shape)}}));
    node.attributes.clear();
  } else if (node.op == "Upsample") {
    const bool is_nearest = node.get<std::string>("mode", "nearest") == "nearest";
    node.attributes = {{"mode", std::string(is_nearest ? "nearest" : "linear")},
                       {"scales", std::vector<float>{1, 1, node.require<float>("height_scale"),
                                                     node.require<float>("width_scale")}}};
  }
}

// PyTorch aligns the corners of the whole output. ONNX aligns those of the scaled length, which may
// be a fraction. Given sizes in place of scales, the two agree.
void resize_by_sizes(Node& node, const HelperWriter& add) {
  const auto cast = [&](const std::string& name, DType dtype) {
    return add("Cast", {name}, {{"to", static_cast<int64_t>(dtype)}});
  };
  const std::string lengths =
      add("Mul", {cast(add("Shape", {node.inputs[0]}), DType::kFloat32), node.inputs[2]});
  node.inputs = {node.inputs[0], "", "", cast(lengths, DType::kInt64)};
}

}  // namespace

void append_current_form(Node node, const Graph& model, std::vector<Node>& nodes,
                         const FreshName& fresh) {
  const HelperWriter add{node.outputs.empty() ? "" : node.outputs[0], nodes, fresh};
  if (model.opset < kOldestOpset) upgrade_old_node(node, model.opset, add);
  const bool is_from_pytorch = model.producer == "pytorch" || model.producer == "shoal.torch";
  if (node.op == "Resize" && is_from_pytorch && model.opset >= 19 && node.inputs.size() == 3 &&
      !node.attributes.contains("axes") &&
      node.get<std::string>("coordinate_transformation_mode", "") == "align_corners") {
    resize_by_sizes(node, add);
  }
  nodes.push_back(std::move(node));
}

bool differs_between(std::string_view op, int64_t opset, int64_t other_opset) {
  const std::map<std::string_view, int64_t> changes = {
      {"Softmax", 13},  {"LogSoftmax", 13}, {"Hardmax", 13}, {"Resize", 11},
      {"RoiAlign", 16}, {"Scan", 9},        {"DFT", 20}};
  const auto found = changes.find(op);
  const auto lies_between = [&](int64_t change) {
    return (opset < change) != (other_opset < change);
  };
  return lies_between(kOldestOpset) || (found != changes.end() && lies_between(found->second));
}

}  // namespace shoal::onnx_import
