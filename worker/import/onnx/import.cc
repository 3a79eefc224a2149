#include "worker/import/onnx/import.h"

#include "worker/graph/passes.h"
#include "worker/import/onnx/embedding_bags.h"
#include "worker/import/onnx/graph_reader.h"
#include "worker/import/onnx/hidden_weights.h"
#include "worker/import/onnx/listing.h"
#include "worker/import/onnx/pytorch_marks.h"

namespace shoal {
namespace {

// That of ONNX's own ops, which a model may leave to its functions, or not use at all.
int64_t default_opset(const onnx::ModelProto& model) {
  constexpr int64_t kWhenUnused = 21;
  for (const auto& opset : model.opset_import()) {
    if (onnx_import::is_default_domain(opset.domain())) return opset.version();
  }
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const auto& opset : function.opset_import()) {
      if (onnx_import::is_default_domain(opset.domain())) return opset.version();
    }
  }
  const bool is_used = std::ranges::any_of(model.graph().node(), [](const onnx::NodeProto& node) {
    return onnx_import::is_default_domain(node.domain());
  });
  return is_used || model.opset_import().empty() ? 0 : kWhenUnused;
}

}  // namespace

Graph import_onnx(const Path& path, const ImportOptions& options) {
  const auto file = std::make_shared<const File>(File::open(path));
  const onnx_import::ModelFile contents = onnx_import::read_model_file(*file);
  const onnx::ModelProto& model = contents.model;
  Graph graph{
      .source = path.string(), .producer = model.producer_name(), .opset = default_opset(model)};
  if (graph.opset < 1) {
    throw InputError("{} is truncated or damaged: it names no opset", graph.source);
  }
  for (const auto& entry : model.metadata_props()) graph.metadata[entry.key()] = entry.value();
  if (options.listing != nullptr) onnx_import::list_ops(model, *options.listing);

  onnx_import::TensorReader tensors(file);
  onnx_import::read_graph(contents, tensors, options, graph);
  verify(graph);
  onnx_import::read_pytorch_marks(model.graph(), graph);
  onnx_import::replace_embedding_bags(graph);
  // In a file of our own, what is a weight was settled when its source was read.
  if (graph.producer != "shoal") onnx_import::hoist_weights(graph);
  verify(graph);
  return graph;
}

}  // namespace shoal
