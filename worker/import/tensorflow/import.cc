#include "worker/import/tensorflow/import.h"

#include "worker/graph/passes.h"
#include "worker/import/tensorflow/endpoints.h"
#include "worker/import/tensorflow/index_wrapping.h"
#include "worker/import/tensorflow/listing.h"
#include "worker/import/tensorflow/pruning.h"
#include "worker/import/tensorflow/translate/execution.h"

namespace shoal::tf {
namespace {

void drop_unread_inputs(Graph& graph, const ImportOptions& options) {
  const std::unordered_set<std::string> read = values_read(graph);
  std::erase_if(graph.inputs, [&](const ValueInfo& input) {
    return !read.contains(input.name) && !options.input_shapes.contains(input.name);
  });
}

Graph translate_model(const ModelFile& model, const ImportOptions& options) {
  Source source(model, options);
  const Endpoints ends = find_endpoints(source);
  Translator translator(source);
  GraphBuilder& builder = translator.builder;
  for (const std::string& name : ends.output_names) translator.reserve(name);
  std::vector<std::string> fed;
  Items inputs;
  for (const Endpoints::Feed& feed : ends.feeds) {
    translator.reserve(feed.name);
    builder.set_origin(feed.name);
    fed.push_back(feed.tensor);
    inputs.emplace_back(builder.attempt(
        "tf.Placeholder", {}, 1, [&] { return Wires{builder.input(fed_input(model, feed))}; })[0]);
  }
  const Items results =
      run_block(translator, main_block(model, source.table, fed, ends.output_tensors), inputs);
  GraphBuilder::NamedWires outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = ends.output_names[i];
    builder.set_origin(name);
    outputs.emplace_back(name, builder.attempt("tf.TensorList", results[i].parts, 1, [&] {
      return Wires{translator.tensor_of(results[i])};
    })[0]);
  }
  Graph graph = builder.finish(outputs);
  drop_index_wrapping(graph);
  prune(graph);
  drop_unread_inputs(graph, options);
  graph.producer = model.release.empty() ? "tensorflow" : "tensorflow " + model.release;
  return graph;
}

}  // namespace

Graph import_tensorflow(const Path& path, const ImportOptions& options) {
  const ModelFile model = read_model_file(path);
  if (options.listing != nullptr) list_ops(model, *options.listing);
  const auto with_file = [&](const Error& error) {
    const std::string source = model.path.string();
    return std::string_view(error.what()).starts_with(source)
               ? InputError(error.what())
               : InputError("{}: {}", source, error.what());
  };
  try {
    return translate_model(model, options);
  } catch (const InputError& error) {
    throw with_file(error);
  } catch (const ModelFault& error) {
    throw with_file(error);
  }
}

}  // namespace shoal::tf
