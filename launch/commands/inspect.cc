#include "launch/commands/inspect.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "launch/commands/arguments.h"
#include "trainer/model/declared_tables.h"
#include "trainer/model/exporter_marks.h"
#include "trainer/run_files.h"
#include "worker/backend/device.h"
#include "worker/graph/passes.h"
#include "worker/runtime/session.h"
#include "worker/runtime/trial.h"

namespace shoal::launch {
namespace {

using Json = nlohmann::ordered_json;

// A device shows what it takes only when it compiles, and that needs shapes.
NamedTensors trial_inputs(const Graph& graph) {
  const std::vector<Shape> shapes = trial_shapes(graph, 2);
  NamedTensors inputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    inputs[graph.inputs[i].name] = Tensor::zeros(graph.inputs[i].dtype, shapes[i]);
  }
  return inputs;
}

struct Findings {
  Findings(const Graph& graph, const DeviceFlags& flags) : tensors(plan_parameters(graph)) {
    for (const Node& node : graph.nodes) ++ops[node.op];
    for (const auto& [op, nodes] : unsupported_ops(graph)) {
      unsupported.push_back(op);
      if (const auto* problem = nodes[0]->find<std::string>(std::string(kProblemAttribute))) {
        warnings.push_back(fmt::format("{}: {}", nodes[0]->describe(), *problem));
      }
    }
    if (const auto warning = lossy_export_warning(graph)) warnings.push_back(*warning);
    const Context context = context_for(flags, [this](const std::set<std::string>& found) {
      cpu_ops.insert(found.begin(), found.end());
    });
    if (!context.device) return;
    device = context.device->description();
    if (!unsupported.empty()) return;
    Session session(inference_form(graph), context);
    session.run(trial_inputs(session.graph()));
  }

  std::vector<ParameterPlan> tensors;
  std::map<std::string, int> ops;
  std::vector<std::string> unsupported;
  std::vector<std::string> warnings;
  std::string device = "cpu";
  std::set<std::string> cpu_ops;  // Those that another device leaves to the CPU.
  std::optional<std::vector<SourceOp>> source_ops;
};

Json to_json(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const ValueInfo& value : values) {
    Json shape = value.dimensions ? Json::array() : Json();
    for (const auto& [size, symbol] : value.dimensions.value_or(std::vector<Dimension>{})) {
      shape.push_back(size >= 0 ? Json(size) : symbol.empty() ? Json() : Json(symbol));
    }
    list.push_back({{"name", value.name}, {"dtype", format_as(value.dtype)}, {"shape", shape}});
  }
  return list;
}

Json to_json(const std::vector<SourceOp::Slot>& slots) {
  Json named = Json::object();
  for (const SourceOp::Slot& slot : slots) named[slot.name] = slot.values;
  return named;
}

void print_json(const Graph& graph, const Findings& findings) {
  Json parameters = Json::array();
  for (const ParameterPlan& plan : findings.tensors) {
    parameters.push_back({{"name", plan.name},
                          {"kind", plan.kind()},
                          {"dtype", format_as(plan.data->dtype())},
                          {"shape", plan.data->shape()}});
    if (!plan.reason.empty()) parameters.back()["reason"] = plan.reason;
  }
  Json report = {{"format", graph.format},
                 {"opset", graph.opset},
                 {"inputs", to_json(graph.inputs)},
                 {"outputs", to_json(graph.outputs)},
                 {"ops", findings.ops},
                 {"parameters", parameters},
                 {"unsupported", findings.unsupported},
                 {"device", findings.device},
                 {"cpu_ops", findings.cpu_ops},
                 {"warnings", findings.warnings}};
  if (findings.source_ops) {
    Json& listed = report["source_ops"] = Json::array();
    for (const SourceOp& op : *findings.source_ops) {
      listed.push_back({{"type", op.type},
                        {"name", op.name},
                        {"place", op.place},
                        {"inputs", to_json(op.inputs)},
                        {"outputs", to_json(op.outputs)},
                        {"attributes", op.attributes}});
    }
  }
  fmt::println("{}", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_source_op(const SourceOp& op) {
  fmt::println("  {}{}{}", op.type, op.name.empty() ? "" : " " + op.name,
               op.place.empty() ? "" : " in " + op.place);
  for (const SourceOp::Slot& slot : op.inputs) {
    fmt::println("    input {}: {}", slot.name, fmt::join(slot.values, ", "));
  }
  for (const SourceOp::Slot& slot : op.outputs) {
    fmt::println("    output {}: {}", slot.name, fmt::join(slot.values, ", "));
  }
  for (const auto& [name, value] : op.attributes) fmt::println("    attribute {}: {}", name, value);
}

void print_text(const Graph& graph, const Findings& findings) {
  fmt::println("{}: {}ONNX opset {}", graph.source,
               graph.format == "ONNX" ? "" : graph.format + ", read as ", graph.opset);
  const auto print_values = [](std::string_view title, const std::vector<ValueInfo>& values) {
    fmt::println("{}:", title);
    for (const ValueInfo& value : values) {
      fmt::println("  {} {} {}", value.name, value.dtype, describe_shape(value));
    }
  };
  print_values("inputs", graph.inputs);
  print_values("outputs", graph.outputs);
  fmt::println("ops:");
  for (const auto& [op, count] : findings.ops) fmt::println("  {:>4} {}", count, op);
  fmt::println("tensors:");
  for (const ParameterPlan& plan : findings.tensors) fmt::println("  {}", plan.describe());
  if (!findings.unsupported.empty()) {
    fmt::println("unsupported ops: {}", fmt::join(findings.unsupported, ", "));
  }
  if (findings.device != "cpu") {
    fmt::println("device: {}", findings.device);
    fmt::println(
        "ops left to the CPU: {}",
        findings.cpu_ops.empty() ? "none" : fmt::to_string(fmt::join(findings.cpu_ops, ", ")));
  }
  for (const std::string& warning : findings.warnings) fmt::println("warning: {}", warning);
  if (findings.source_ops) {
    fmt::println("source ops:");
    std::ranges::for_each(*findings.source_ops, print_source_op);
  }
}

}  // namespace

void inspect_command(const InspectOptions& options) {
  std::vector<SourceOp> listing;
  ImportOptions wanted = import_options(options.model);
  if (options.ops) wanted.listing = &listing;
  std::vector<std::string> flaws;
  wanted.warnings = &flaws;
  const Graph graph = with_declared_rows(load_model(options.model.path, wanted), 0);
  Findings findings(graph, options.device);
  findings.warnings.insert(findings.warnings.end(), flaws.begin(), flaws.end());
  if (options.ops) findings.source_ops = std::move(listing);
  (options.json ? print_json : print_text)(graph, findings);
}

}  // namespace shoal::launch
