#pragma once

#include <functional>

#include "worker/graph/graph.h"
#include "worker/program/program.h"

namespace shoal {

// An op as its own framework sees it, for `inspect --ops`.
struct SourceOp {
  struct Slot {
    std::string name;
    std::vector<std::string> values;
  };

  std::string place;  // The block, function or subgraph that holds it. Empty at the top.
  std::string type;
  std::string name;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::map<std::string, std::string> attributes;  // As text.
};

struct ImportOptions {
  // Values that the graph must have under exactly these names, beside its own outputs.
  std::vector<std::string> fetch;
  // Of a SavedModel. Empty: its default.
  std::string signature;
  // The user's word on the shapes of inputs, in place of the file's. -1 is any size.
  std::map<std::string, Shape> input_shapes;
  // The tensors that the caller has at hand. They tell ranks that the file leaves open, and which
  // optional inputs are fed under which spelling. Names that are no inputs are ignored.
  std::map<std::string, Shape> offered;

  // If set, it gains every op of the file, in the file's order.
  std::vector<SourceOp>* listing = nullptr;
  // If set, it gains a line for each flaw that lets the model be read, but not run.
  std::vector<std::string>* warnings = nullptr;
  // Computes a value that depends on no input. `import_model` fills it in for the importers.
  std::function<Tensor(Value)> evaluate;
};

// Whether the folder holds a model in the layout of some framework.
bool is_model_folder(const Path& folder);

// Reads a model of any supported format, which it recognises by content. Ops are not checked
// against what can run. Throws InputError, or IoError if the format's module cannot be loaded.
Graph import_model(const Path& path, ImportOptions options = {});

// What libshoal_tensorflow.so and libshoal_paddle.so export, with C linkage. Throws InputError.
using ImportFunction = void(const Path& path, const ImportOptions& options, Graph& graph);

}  // namespace shoal
