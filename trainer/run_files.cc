#include "trainer/run_files.h"

#include "ps/checkpoint/checkpoint.h"
#include "worker/export/onnx.h"
#include "worker/graph/dynamic_table.h"
#include "worker/graph/passes.h"
#include "worker/import/onnx/import.h"

namespace shoal {
namespace {

constexpr const char* kRecipeKey = "shoal.recipe";
constexpr const char* kFormatKey = "shoal.format";
constexpr const char* kFormat = "1";

Graph import_checked(const Path& path) {
  Graph graph = import_onnx(path);
  const auto format = graph.metadata.find(kFormatKey);
  if (format != graph.metadata.end() && format->second != kFormat) {
    throw InputError("{} has format {}: it was written by a later version of Shoal", graph.source,
                     format->second);
  }
  return graph;
}

Graph load_run(const RunFiles& run) {
  const std::optional<Path> latest = ps::latest_checkpoint(run.checkpoints());
  if (!latest) {
    if (std::filesystem::exists(run.model())) return import_checked(run.model());
    throw InputError("{} is not a model or a run: it has no checkpoint and no model.onnx",
                     run.folder.string());
  }
  const ps::Checkpoint checkpoint(*latest);
  Graph graph = import_checked(run.graph());
  graph.source = run.folder.string();
  for (const ps::ParameterConfig& parameter : checkpoint.manifest().parameters) {
    const std::string& name = parameter.name;
    if (std::erase_if(graph.inputs, [&](const ValueInfo& input) { return input.name == name; }) ==
        0) {
      throw InputError("{} has no place for '{}' of {}", run.graph().string(), name,
                       latest->string());
    }
    if (parameter.kind == ps::ParameterKind::kDynamicTable) {
      add_dynamic_table(graph, name, checkpoint.keys(name), checkpoint.values(name));
    } else {
      graph.initializers.push_back({name, checkpoint.values(name)});
    }
  }
  return graph;
}

}  // namespace

void write_run_graph(const RunFiles& run, const Graph& file, const TrainingModel& model,
                     const Recipe& recipe) {
  Graph graph = inference_form(file);
  for (const ParameterPlan& plan : model.parameters) {
    std::erase_if(graph.initializers, [&](const Initializer& it) { return it.name == plan.name; });
    std::vector<Dimension> dimensions;
    for (const int64_t size : plan.data->shape()) dimensions.push_back({size});
    graph.inputs.push_back({plan.name, DType::kFloat32, std::move(dimensions)});
  }
  graph.metadata[kRecipeKey] = recipe.to_json();
  graph.metadata[kFormatKey] = kFormat;
  export_onnx(graph, run.graph());
}

bool has_run_graph(const RunFiles& run) {
  return std::filesystem::exists(run.graph()) &&
         import_onnx(run.graph()).metadata.contains(kFormatKey);
}

Graph load_model(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::is_directory(path, unreadable) ? load_run({path}) : import_checked(path);
}

std::optional<Recipe> stored_recipe(const Graph& graph) {
  const auto json = graph.metadata.find(kRecipeKey);
  if (json == graph.metadata.end()) return std::nullopt;
  try {
    return Recipe::from_json(json->second);
  } catch (const InputError& error) {
    throw InputError("{}: {}", graph.source, error.what());
  }
}

}  // namespace shoal
