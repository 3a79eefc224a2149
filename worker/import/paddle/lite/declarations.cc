#include "worker/import/paddle/lite/declarations.h"

#include <array>
#include <set>
#include <utility>

namespace shoal::paddle {
namespace {

// Their result has the shape of their operand.
constexpr auto kShapeKeepers = std::to_array<std::string_view>(
    {"calib", "io_copy", "layout", "scale", "dropout", "batch_norm", "elementwise_add",
     "elementwise_sub", "elementwise_mul", "elementwise_div"});

int64_t integer_or_one(const Op& op, std::string_view attribute) {
  const auto* value = op.find<int64_t>(attribute);
  return value != nullptr ? *value : 1;
}

Shape parameter_shape(const ProgramDesc& program, const Op& op, std::string_view slot) {
  const std::vector<std::string>& names = names_in(op.inputs, slot);
  const auto found = names.empty() ? program.parameters.end() : program.parameters.find(names[0]);
  return found != program.parameters.end() ? found->second->shape() : Shape{};
}

// What an op says of the tensor in one of its slots, if anything.
std::optional<Variable> implied_by(const ProgramDesc& program, const Op& op,
                                   std::string_view slot) {
  const auto tensor = [](DType dtype, Shape shape) {
    return Variable{.dtype = dtype, .shape = std::move(shape)};
  };
  if (slot == "Ids")
    return tensor(DType::kInt64, op.type == "lookup_table" ? Shape{-1, 1} : Shape{-1, -1});
  if (slot == "ImgSize") return tensor(DType::kInt32, {-1, 2});
  if (slot == "Input" && (op.type == "conv2d" || op.type == "depthwise_conv2d")) {
    const Shape filter = parameter_shape(program, op, "Filter");
    const int64_t groups = integer_or_one(op, "groups");
    int64_t channels = -1;
    if (filter.size() != 4 || __builtin_mul_overflow(filter[1], groups, &channels)) channels = -1;
    return tensor(DType::kFloat32, {-1, std::max<int64_t>(channels, -1), -1, -1});
  }
  if (op.type.ends_with("2d") || op.type.starts_with("conv2d") || op.type.ends_with("_interp")) {
    if (slot == "X" || slot == "Input") return tensor(DType::kFloat32, {-1, -1, -1, -1});
  }
  if ((op.type == "fc" && slot == "Input") || (op.type == "mul" && slot == "X")) {
    const Shape weight = parameter_shape(program, op, op.type == "fc" ? "W" : "Y");
    const int64_t kept = integer_or_one(op, op.type == "fc" ? "in_num_col_dims" : "x_num_col_dims");
    if (weight.size() == 2 && kept == 1) return tensor(DType::kFloat32, {-1, weight[0]});
  }
  return std::nullopt;
}

// The oldest files say nothing of an input.
Variable implied_input(const ProgramDesc& program, const std::string& input) {
  std::set<std::string> alike = {input};
  for (const Op& op : program.blocks[0].ops) {
    if (op.type == "feed") continue;
    bool keeps_shape = false;
    for (const Slot& slot : op.inputs) {
      if (slot.values.empty() || !alike.contains(slot.values[0])) continue;
      if (auto implied = implied_by(program, op, slot.name)) return *std::move(implied);
      keeps_shape |= (slot.name == "X" || slot.name == "Input") &&
                     std::ranges::count(kShapeKeepers, op.type) > 0;
    }
    for (const Slot& slot : op.outputs) {
      for (const std::string& name : slot.values) {
        alike.erase(name);
        if (keeps_shape && (slot.name == "Out" || slot.name == "Y")) alike.insert(name);
      }
    }
  }
  return {};
}

// Paddle Lite takes any shape that its ops can work with.
void admit_offered(Variable& input, const Shape& offered) {
  if (!input.shape && !input.dtype) input.dtype = DType::kFloat32;
  if (!input.shape || input.shape->size() != offered.size())
    input.shape = Shape(offered.size(), -1);
  for (size_t axis = 0; axis < offered.size(); ++axis) {
    if ((*input.shape)[axis] != offered[axis]) (*input.shape)[axis] = -1;
  }
}

}  // namespace

void redeclare_variables(ProgramDesc& program, const ImportOptions& options) {
  constexpr size_t kMaxImpliedInputs = 1024;  // Each takes a pass over the ops.
  std::map<std::string, Variable> variables;
  for (const Op& op : program.blocks[0].ops) {
    if (op.type != "feed") continue;
    for (const std::string& name : names_in(op.outputs, "Out")) {
      if (variables.contains(name)) continue;
      Variable input = program.blocks[0].variables[name];
      if (!input.shape && variables.size() < kMaxImpliedInputs)
        input = implied_input(program, name);
      if (options.offered.contains(name)) admit_offered(input, options.offered.at(name));
      if (input.dtype == DType::kFloat16) input.dtype = DType::kFloat32;
      variables[name] = std::move(input);
    }
  }
  // All blocks run in one scope, and each declares whatever it uses.
  for (Block& block : program.blocks) {
    for (const auto& [name, variable] : std::exchange(block.variables, {})) {
      variables.insert(
          {name, {.kind = variable.kind, .is_persistable = program.parameters.contains(name)}});
    }
  }
  program.blocks[0].variables = std::move(variables);
}

}  // namespace shoal::paddle
