#include "trainer/run_files.h"

#include <nlohmann/json.hpp>

#include "ps/checkpoint/checkpoint.h"
#include "trainer/best_checkpoint.h"
#include "worker/export/onnx.h"
#include "worker/graph/dynamic_table.h"
#include "worker/graph/passes.h"
#include "worker/import/onnx/import.h"
#include "worker/import/repository.h"
#include "worker/import/safetensors/import.h"

namespace shoal {
namespace {

constexpr const char* kRecipeKey = "shoal.recipe";
constexpr const char* kFormatKey = "shoal.format";
constexpr const char* kFormat = "1";

Graph with_known_format(Graph graph) {
  const auto format = graph.metadata.find(kFormatKey);
  if (format != graph.metadata.end() && format->second != kFormat) {
    throw InputError("{} has format {}: it was written by a later version of Shoal", graph.source,
                     format->second);
  }
  return graph;
}

Graph import_checked(const Path& path) { return with_known_format(import_onnx(path)); }

Graph load_checkpoint(const RunFiles& run, const Path& folder) {
  const ps::Checkpoint checkpoint(folder);
  Graph graph = import_checked(run.graph());
  graph.source = run.folder.string();
  for (const ps::ParameterConfig& parameter : checkpoint.manifest().parameters) {
    const std::string& name = parameter.name;
    if (std::erase_if(graph.inputs, [&](const ValueInfo& input) { return input.name == name; }) ==
        0) {
      throw InputError("{} has no place for '{}' of {}", run.graph().string(), name,
                       folder.string());
    }
    if (parameter.kind == ps::ParameterKind::kDynamicTable) {
      add_dynamic_table(graph, name, checkpoint.keys(name), checkpoint.values(name));
    } else {
      graph.initializers.push_back({name, checkpoint.values(name)});
    }
  }
  return graph;
}

Graph load_run(const RunFiles& run) {
  if (const auto chosen = chosen_checkpoint(run)) return load_checkpoint(run, *chosen);
  if (std::filesystem::exists(run.model())) return import_checked(run.model());
  throw InputError("{} is not a model or a run: it has no checkpoint and no model.onnx",
                   run.folder.string());
}

Recipe parse_recipe(std::string_view json, const std::string& source) {
  try {
    return Recipe::from_json(json);
  } catch (const InputError& error) {
    throw InputError("{}: {}", source, error.what());
  }
}

}  // namespace

std::optional<RunFiles> run_of_checkpoint(const Path& checkpoint) {
  const Path parent = std::filesystem::canonical(checkpoint).parent_path();
  RunFiles run{parent.parent_path()};
  const bool is_run = parent == run.checkpoints() && std::filesystem::exists(run.graph());
  return is_run ? std::optional(std::move(run)) : std::nullopt;
}

void write_run_graph(const RunFiles& run, const Graph& file, const TrainingModel& model,
                     const Recipe& recipe) {
  Graph graph = inference_form(file);
  for (const ParameterPlan& plan : model.parameters) {
    std::erase_if(graph.initializers, [&](const Initializer& it) { return it.name == plan.name; });
    graph.inputs.push_back({plan.name, DType::kFloat32, dimensions_of(plan.data->shape())});
  }
  store_recipe(graph, recipe);
  export_onnx(graph, run.graph());
}

bool has_run_graph(const RunFiles& run) {
  return std::filesystem::exists(run.graph()) &&
         import_onnx(run.graph()).metadata.contains(kFormatKey);
}

// A run folder may lie among a framework's files, or hold some.
bool is_in_model_format(const Path& path) {
  std::error_code unreadable;
  return !std::filesystem::is_directory(path, unreadable) ||
         (!std::filesystem::exists(RunFiles{path}.graph(), unreadable) && is_model_folder(path));
}

Graph load_model(const Path& path, const ImportOptions& options) {
  if (is_in_model_format(path)) return with_known_format(import_model(path, options));
  if (const auto versions = list_versions(path); !versions.empty() && !has_run_graph({path})) {
    return with_known_format(import_model(versions[0].model(), options));
  }
  if (!ps::is_checkpoint(path)) return load_run({path});
  if (const auto run = run_of_checkpoint(path)) return load_checkpoint(*run, path);
  throw InputError(
      "{} has only weights: to use it as a model, put it in its run's checkpoints folder",
      path.string());
}

Graph load_weights(const Path& file) {
  return with_known_format(file.extension() == ".safetensors" ? import_safetensors(file)
                                                              : import_model(file));
}

std::optional<Recipe> stored_recipe(const Graph& graph) {
  const auto json = graph.metadata.find(kRecipeKey);
  if (json == graph.metadata.end()) return std::nullopt;
  return parse_recipe(json->second, graph.source);
}

void store_recipe(Graph& graph, const Recipe& recipe) {
  graph.metadata[kRecipeKey] = recipe.to_json();
  graph.metadata[kFormatKey] = kFormat;
}

std::string trainer_state(const Progress& progress, const Recipe& recipe) {
  nlohmann::json state = nlohmann::json::parse(progress.to_json());
  state["recipe"] = recipe.to_json();
  return state.dump();
}

std::optional<Recipe> recipe_in_state(std::string_view state, const Path& checkpoint) {
  const auto json = nlohmann::json::parse(state, nullptr, /*allow_exceptions=*/false);
  const auto recipe = json.find("recipe");
  if (recipe == json.end() || !recipe->is_string()) return std::nullopt;
  return parse_recipe(recipe->get<std::string>(), checkpoint.string());
}

}  // namespace shoal
