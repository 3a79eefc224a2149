#include "worker/import/onnx/graph_reader.h"

#include <unordered_map>
#include <unordered_set>

#include "worker/graph/passes.h"
#include "worker/graph/undeclared_type.h"
#include "worker/import/onnx/rewrites.h"
#include "worker/import/onnx/sparse.h"

namespace shoal::onnx_import {
namespace {

constexpr int kMaxNesting = 64;  // Of subgraphs and calls together.
constexpr size_t kMaxInlinedBytes = size_t{128} << 20;
constexpr size_t kBytesPerEntry = 128;  // About what a node, name or attribute takes in memory.

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Calls `read`, prefixing any complaint with its place.
template <typename Read>
auto reading(std::string_view kind, const std::string& name, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError("{} '{}': {}", kind, name, error.what());
  }
}

// An optional is read as what it holds.
ValueInfo read_value_info(const onnx::TypeProto& type, const std::string& name) {
  if (type.has_optional_type()) return read_value_info(type.optional_type().elem_type(), name);
  if (!type.has_tensor_type()) throw InputError("a value that is no tensor is not supported");
  const auto& tensor = type.tensor_type();
  ValueInfo info{name, read_dtype(tensor.elem_type())};
  if (tensor.has_shape()) info.dimensions.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    info.dimensions->push_back(
        {dimension.has_dim_value() ? std::max<int64_t>(dimension.dim_value(), -1) : -1,
         dimension.dim_param()});
  }
  return info;
}

// A subgraph need not declare its types.
ValueInfo read_inner_value_info(const onnx::TypeProto& type, const std::string& name) {
  const onnx::TypeProto& element =
      type.has_sequence_type() ? type.sequence_type().elem_type() : type;
  if (element.tensor_type().elem_type() == 0) return {name, kUndeclaredType};
  ValueInfo info = read_value_info(element, name);
  info.is_sequence = type.has_sequence_type();
  return info;
}

Attribute as_tensor(Attribute attribute) {
  return std::visit(
      []<typename T>(T& value) -> Attribute {
        if constexpr (std::is_arithmetic_v<T>) {
          return in_memory(Tensor::scalar(value));
        } else if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, std::vector<float>>) {
          return in_memory(Tensor::vector(value));
        } else {
          return std::move(value);
        }
      },
      attribute);
}

struct NameScope;

// An attribute, and where the names in it have their meaning.
struct BoundAttribute {
  const onnx::AttributeProto* proto;
  const NameScope* scope;
};
using BoundAttributes = std::map<std::string, BoundAttribute>;

struct FunctionCall {
  const onnx::FunctionProto* function;
  std::string prefix;  // Of the names inside.
  BoundAttributes attributes;
  const FunctionCall* caller;
};

// The names of one graph or function body.
struct NameScope {
  const NameScope* outer = nullptr;
  const FunctionCall* call = nullptr;
  std::unordered_map<std::string, std::string> names;

  std::string resolve(const std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (outer != nullptr) return outer->resolve(name);
    if (call != nullptr && !name.empty()) throw InputError("nothing defines '{}'", name);
    return name;
  }
  std::string prefixed(const std::string& name) const {
    return call != nullptr && !name.empty() ? call->prefix + name : name;
  }
};

BoundAttributes bind_attributes(const onnx::NodeProto& node, const NameScope& scope) {
  BoundAttributes bound;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      bound[attribute.name()] = {&attribute, &scope};
    } else if (scope.call == nullptr) {
      throw InputError("attribute '{}' is a reference, outside any function", attribute.name());
    } else if (scope.call->attributes.contains(attribute.ref_attr_name())) {
      bound[attribute.name()] = scope.call->attributes.at(attribute.ref_attr_name());
    }
  }
  return bound;
}

class GraphReader {
 public:
  GraphReader(const ModelFile& file, TensorReader& tensors, const Graph& top)
      : file_(file), tensors_(tensors), top_(top) {
    for (const onnx::FunctionProto& function : file.model.functions()) {
      functions_[{qualified_op(function.domain(), function.name()), function.overload()}] =
          &function;
    }
  }

  void read_top(const ImportOptions& options, Graph& graph) {
    const onnx::GraphProto& proto = file_.model.graph();
    NameScope scope;
    read_initializers(proto, scope, graph);
    for (const auto& input : proto.input()) {
      // Its initializer is only a default. Older exporters list every weight among the inputs.
      if (scope.names.contains(input.name())) {
        if (!options.offered.contains(input.name())) continue;
        std::erase_if(graph.initializers, [&](const auto& it) { return it.name == input.name(); });
      }
      graph.inputs.push_back(reading("input", input.name(), [&] {
        return read_value_info(input.type(), declare(input.name(), scope));
      }));
    }
    for (const auto& output : proto.output()) {
      graph.outputs.push_back(reading(
          "output", output.name(), [&] { return read_value_info(output.type(), output.name()); }));
    }
    read_nodes(proto.node(), scope, graph.nodes);
    sort_nodes(graph.nodes);
  }

 private:
  std::string fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++renamed_);
    return name;
  }

  // Declaring a name twice changes nothing, so `verify` finds both definitions.
  std::string declare(const std::string& name, NameScope& scope) {
    if (name.empty()) return name;
    const auto [entry, is_new] = scope.names.try_emplace(name);
    if (is_new) entry->second = fresh(counted(scope.prefixed(name)));
    return entry->second;
  }

  // Functions that call each other twice over could otherwise fill any memory.
  void charge(size_t bytes) {
    if (calls_ > 0) inlined_bytes_ += bytes + kBytesPerEntry;
    if (inlined_bytes_ > kMaxInlinedBytes) {
      throw InputError("the functions expand past the limit of {} MiB", kMaxInlinedBytes >> 20);
    }
  }
  std::string counted(std::string name) {
    charge(name.size());
    return name;
  }

  // All calls of a function share its tensors.
  template <typename Proto>
  TensorSourcePtr shared_tensor(const Proto& proto) {
    TensorSourcePtr& data = shared_tensors_[&proto];
    if constexpr (std::is_same_v<Proto, onnx::SparseTensorProto>) {
      if (!data) data = read_sparse(proto, tensors_);
    } else {
      if (!data) data = tensors_.read(proto);
    }
    return data;
  }

  void read_initializers(const onnx::GraphProto& proto, NameScope& scope, Graph& graph) {
    const bool is_top = &proto == &file_.model.graph();
    const auto add = [&](const std::string& name, auto read) {
      if (name.empty()) throw InputError("an initializer has no name");
      graph.initializers.push_back({declare(name, scope), reading("tensor", name, read)});
    };
    for (int i = 0; i < proto.initializer_size(); ++i) {
      const onnx::TensorProto& tensor = proto.initializer(i);
      add(tensor.name(), [&] {
        return is_top ? tensors_.read(tensor, file_.raw_data.at(i)) : shared_tensor(tensor);
      });
    }
    for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer()) {
      add(sparse.values().name(), [&] { return shared_tensor(sparse); });
    }
  }

  Graph read_subgraph(const onnx::GraphProto& proto, const NameScope& outer) {
    NameScope scope{&outer, outer.call};
    Graph graph{.source = "its subgraph", .opset = std::max(top_.opset, kOldestOpset)};
    read_initializers(proto, scope, graph);
    for (const auto& input : proto.input()) {
      charge(input.ByteSizeLong());
      if (scope.names.contains(input.name())) continue;
      graph.inputs.push_back(read_inner_value_info(input.type(), declare(input.name(), scope)));
    }
    read_nodes(proto.node(), scope, graph.nodes);
    sort_nodes(graph.nodes);
    for (const auto& output : proto.output()) {
      charge(output.ByteSizeLong());
      graph.outputs.push_back(
          read_inner_value_info(output.type(), counted(scope.resolve(output.name()))));
    }
    return graph;
  }

  void read_nodes(const NodeList& protos, NameScope& scope, std::vector<Node>& nodes) {
    if (depth_ == kMaxNesting) {
      throw InputError("subgraphs and functions are nested more than {} deep", kMaxNesting);
    }
    ++depth_;
    for (const onnx::NodeProto& proto : protos) {
      for (const std::string& output : proto.output()) declare(output, scope);
    }
    for (const onnx::NodeProto& proto : protos) {
      const bool is_named = !proto.name().empty() || proto.output().empty();
      reading("node", is_named ? proto.name() : proto.output(0),
              [&] { read_node(proto, scope, nodes); });
    }
    --depth_;
  }

  void read_node(const onnx::NodeProto& proto, const NameScope& scope, std::vector<Node>& nodes) {
    Node node{counted(qualified_op(proto.domain(), proto.op_type())),
              counted(scope.prefixed(proto.name()))};
    for (const auto& name : proto.input()) node.inputs.push_back(counted(scope.resolve(name)));
    for (const auto& name : proto.output()) node.outputs.push_back(counted(scope.resolve(name)));
    for (const auto& attribute : proto.attribute()) charge(attribute.name().size());
    BoundAttributes attributes = bind_attributes(proto, scope);
    const auto function = functions_.find({node.op, counted(proto.overload())});
    if (function != functions_.end()) {
      const std::string prefix = proto.name().empty() ? proto.op_type() : node.name;
      FunctionCall call{function->second, prefix + "/", std::move(attributes), scope.call};
      return inline_call(node, call, nodes);
    }
    if (scope.call != nullptr) require_same_meaning(node, *scope.call->function);
    for (const auto& [name, bound] : attributes) read_attribute(name, bound, node);
    for (const Subgraph& subgraph : node.subgraphs()) verify(*subgraph);
    append_current_form(std::move(node), top_, nodes, [&](const auto& it) { return fresh(it); });
  }

  void read_attribute(const std::string& name, const BoundAttribute& bound, Node& node) {
    using Proto = onnx::AttributeProto;
    const Proto& proto = *bound.proto;
    const bool is_copied = proto.type() != Proto::TENSOR && proto.type() != Proto::GRAPH;
    if (is_copied) charge(proto.ByteSizeLong() * sizeof(int64_t));
    Attribute value;
    switch (proto.type()) {  // clang-format off
      case Proto::INT: value = proto.i(); break;
      case Proto::FLOAT: value = proto.f(); break;
      case Proto::STRING: value = proto.s(); break;
      case Proto::INTS: value = Shape(proto.ints().begin(), proto.ints().end()); break;
      case Proto::FLOATS: value = std::vector(proto.floats().begin(), proto.floats().end()); break;
      case Proto::STRINGS:
        value = std::vector<std::string>(proto.strings().begin(), proto.strings().end());
        break;
      case Proto::TENSOR: value = shared_tensor(proto.t()); break;
      case Proto::SPARSE_TENSOR: value = shared_tensor(proto.sparse_tensor()); break;
      case Proto::TYPE_PROTO: value = proto.tp().SerializeAsString(); break;  // Only for export.
      case Proto::GRAPH: return attach_subgraph(node, name, read_subgraph(proto.g(), *bound.scope));
      case Proto::UNDEFINED: throw InputError("attribute '{}' has no type", name);
      default: return;  // Only unsupported ops have the other kinds.
    }  // clang-format on
    const bool is_constant = node.op == "Constant";
    if (is_constant || is_key_list(node, name)) value = as_tensor(std::move(value));
    node.attributes[is_constant ? "value" : name] = std::move(value);
  }

  // A function may declare another opset than the model, if its ops mean the same in both.
  void require_same_meaning(const Node& node, const onnx::FunctionProto& function) {
    for (const auto& opset : function.opset_import()) {
      charge(0);
      if (is_default_domain(opset.domain()) &&
          differs_between(node.op, opset.version(), top_.opset)) {
        throw InputError("{} of opset {} in a model of opset {} is not supported", node.op,
                         opset.version(), top_.opset);
      }
    }
  }

  void inline_call(const Node& node, FunctionCall& call, std::vector<Node>& nodes) {
    const onnx::FunctionProto& function = *call.function;
    for (const FunctionCall* outer = call.caller; outer != nullptr; outer = outer->caller) {
      if (outer->function == &function) throw InputError("function '{}' calls itself", node.op);
    }
    if (std::ssize(node.inputs) > function.input_size() ||
        std::ssize(node.outputs) > function.output_size()) {
      throw InputError("function '{}' has only {} inputs and {} outputs", node.op,
                       function.input_size(), function.output_size());
    }
    ++calls_;
    NameScope scope{.call = &call};
    for (const onnx::AttributeProto& fallback : function.attribute_proto()) {
      call.attributes.try_emplace(counted(fallback.name()), &fallback, &scope);
    }
    for (int i = 0; i < function.input_size(); ++i) {
      scope.names[counted(function.input(i))] = i < std::ssize(node.inputs) ? node.inputs[i] : "";
    }
    std::vector<Node> copies;  // For outputs that repeat an input or each other.
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i].empty()) continue;
      const auto [entry, is_new] =
          scope.names.try_emplace(counted(function.output(i)), node.outputs[i]);
      if (!is_new) copies.push_back({"Identity", "", {entry->second}, {node.outputs[i]}});
    }
    read_nodes(function.node(), scope, nodes);
    nodes.insert(nodes.end(), copies.begin(), copies.end());
    --calls_;
  }

  const ModelFile& file_;
  TensorReader& tensors_;
  const Graph& top_;
  std::map<std::pair<std::string, std::string>, const onnx::FunctionProto*> functions_;
  std::map<const void*, TensorSourcePtr> shared_tensors_;
  std::unordered_set<std::string> taken_;
  int64_t renamed_ = 0;
  int depth_ = 0;
  int calls_ = 0;  // Those that are being inlined.
  size_t inlined_bytes_ = 0;
};

}  // namespace

void read_graph(const ModelFile& file, TensorReader& tensors, const ImportOptions& options,
                Graph& graph) {
  try {
    GraphReader(file, tensors, graph).read_top(options, graph);
  } catch (const InputError& error) {
    throw InputError("{}: {}", graph.source, error.what());
  }
  graph.opset = std::max(graph.opset, kOldestOpset);
}

}  // namespace shoal::onnx_import
