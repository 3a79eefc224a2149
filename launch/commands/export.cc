#include "launch/commands/export.h"

#include "launch/commands/arguments.h"
#include "trainer/run_files.h"
#include "worker/export/onnx.h"
#include "worker/export/safetensors.h"
#include "worker/graph/passes.h"

namespace shoal::launch {

namespace {

// ONNX wants the type and rank of every output, and an inner value has none declared.
void declare_outputs(Graph& graph) {
  if (std::ranges::all_of(graph.outputs,
                          [](const ValueInfo& it) { return it.dimensions.has_value(); }))
    return;
  constexpr int64_t kAnySize = 8;
  Program program;
  Scope scope;
  for (const ValueInfo& input : graph.inputs) {
    Shape shape;
    for (const Dimension& dimension : input.dimensions.value_or(std::vector<Dimension>{})) {
      shape.push_back(dimension.size < 0 ? kAnySize : dimension.size);
    }
    scope[input.name] = program.input(input.dtype, std::move(shape));
  }
  lower(graph, program, scope, {.evaluate = evaluate_constant});
  for (ValueInfo& output : graph.outputs) {
    const Value value = scope.at(output.name);
    if (!output.dimensions)
      output = {output.name, value.dtype(), std::vector<Dimension>(value.rank())};
  }
}

}  // namespace

void export_command(const ExportOptions& options) {
  const Path format = options.output.extension();
  if (format != ".onnx" && format != ".safetensors") {
    throw InputError("cannot export to {}: the name must end in .onnx or .safetensors",
                     options.output.string());
  }
  require_other_file(options.output, {options.model});
  Graph graph = inference_form(load_model(options.model));
  if (!options.fetch.empty()) graph = fetched_part(std::move(graph), options.fetch);
  if (format == ".safetensors") return export_safetensors(graph, options.output);
  require_supported_ops(graph);
  declare_outputs(graph);
  export_onnx(graph, options.output);
}

}  // namespace shoal::launch
