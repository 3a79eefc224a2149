#include "trainer/warm_source.h"

#include "common/error.h"
#include "trainer/best_checkpoint.h"
#include "trainer/model/exporter_marks.h"
#include "worker/graph/dynamic_table.h"
#include "worker/import/v1_parameters.h"

namespace shoal {
namespace {

class ShapedVector final : public TensorSource {
 public:
  ShapedVector(TensorSourcePtr vector, Shape shape)
      : TensorSource(vector->dtype(), std::move(shape)), vector_(std::move(vector)) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    vector_->read_rows(static_cast<int64_t>(first_row * row_bytes() / size_of(dtype())), out);
  }

 private:
  TensorSourcePtr vector_;
};

void add_initializers(const Graph& graph, WarmSource& source) {
  for (const Initializer& initializer : graph.initializers) {
    if (!is_exporter_constant(graph, initializer)) {
      source.tensors[initializer.name].values = initializer.data;
    }
  }
  source.recipe = stored_recipe(graph);
}

// ONNX has a table's keys in a node, and safetensors in the tensor NAME.keys.
void add_keys(const Graph& graph, WarmSource& source) {
  std::map<std::string, TensorSourcePtr> lists = dynamic_table_keys(graph);
  for (const Initializer& table : graph.initializers) {
    const auto keys = source.tensors.find(table.name + ".keys");
    if (keys == source.tensors.end() || is_floating(keys->second.values->dtype())) continue;
    lists[table.name] = keys->second.values;
    source.tensors.erase(keys);
  }
  for (const auto& [name, keys] : lists) {
    const auto table = source.tensors.find(name);
    if (table == source.tensors.end()) continue;
    const Shape& shape = table->second.values->shape();
    if (keys->dtype() != DType::kInt64 || shape.empty() || keys->shape() != Shape{shape[0]}) {
      throw InputError("{}: '{}' {} needs one int64 key for each row, but its keys are {} {}",
                       source.name, name, to_string(shape), keys->dtype(),
                       to_string(keys->shape()));
    }
    table->second.keys = keys;
  }
}

WarmSource open_checkpoint(const Path& folder) {
  WarmSource source{.name = folder.string(), .checkpoint = ps::Checkpoint(folder)};
  // Frozen tensors are only in the run's graph, which a checkpoint that was copied away has lost.
  if (const auto run = run_of_checkpoint(folder))
    add_initializers(load_weights(run->graph()), source);
  const ps::Manifest& manifest = source.checkpoint->manifest();
  for (int id = 0; id < std::ssize(manifest.parameters); ++id) {
    const ps::ParameterConfig& config = manifest.parameters[id];
    const bool is_dynamic = config.kind == ps::ParameterKind::kDynamicTable;
    source.tensors[config.name] = {source.checkpoint->values(config.name),
                                   is_dynamic ? source.checkpoint->keys(config.name) : nullptr, id};
  }
  if (auto recipe = recipe_in_state(manifest.trainer_state, folder))
    source.recipe = std::move(recipe);
  return source;
}

WarmSource open_weights_file(const Path& path) {
  const Graph graph = load_weights(path);
  WarmSource source{.name = path.string()};
  add_initializers(graph, source);
  add_keys(graph, source);
  return source;
}

std::optional<WarmSource> open_v1_parameters(const Path& path) {
  WarmSource source{.name = path.string(), .has_shapes = false};
  for (auto& [name, values] : read_v1_parameters(path))
    source.tensors[name].values = std::move(values);
  return source.tensors.empty() ? std::nullopt : std::optional(std::move(source));
}

}  // namespace

WarmSource WarmSource::open(const Path& path) {
  std::error_code unreadable;
  const bool is_folder = std::filesystem::is_directory(path, unreadable);
  const RunFiles run{path};
  if (is_folder && is_in_model_format(path)) return open_weights_file(path);
  if (!is_folder || (!ps::is_checkpoint(path) && !std::filesystem::exists(run.graph()))) {
    if (auto source = open_v1_parameters(path)) return *std::move(source);
  }
  if (!is_folder) return open_weights_file(path);
  if (!ps::latest_checkpoint(run.checkpoints()) && std::filesystem::exists(run.model())) {
    return open_weights_file(run.model());
  }
  const std::optional<Path> best = best_checkpoint(run);
  return open_checkpoint(best ? *best : ps::find_checkpoint(path));
}

void WarmSource::assume_shape(const std::string& tensor, const Shape& shape) {
  const auto found = tensors.find(tensor);
  if (has_shapes || found == tensors.end()) return;
  TensorSourcePtr& values = found->second.values;
  if (values->size() == element_count(shape))
    values = std::make_shared<ShapedVector>(values, shape);
}

}  // namespace shoal
