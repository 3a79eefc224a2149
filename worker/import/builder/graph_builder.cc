#include "worker/import/builder/graph_builder.h"

#include "worker/graph/passes.h"
#include "worker/import/builder/type_inference.h"
#include "worker/lower/draws.h"
#include "worker/lower/lower.h"

namespace shoal {
namespace {

constexpr int64_t kLargestFolded = 4096;

Wire wire_like(const std::string& name, DType dtype, const Shape& shape) {
  return {{name, dtype, dimensions_of(shape)}};
}

Wire without_sizes(Wire wire) {
  wire.content.reset();
  if (wire.is_sequence) return wire;
  if (wire.dimensions) std::ranges::fill(*wire.dimensions, Dimension{});
  return wire;
}

// What holds of a value that may be either.
Wire either(Wire a, const Wire& b) {
  a.content.reset();
  a.is_untranslated |= b.is_untranslated;
  if (!a.dimensions || !b.dimensions || a.rank() != b.rank()) {
    // An empty sequence says nothing about the elements that it will get.
    a.dimensions = a.is_sequence && !a.dimensions ? b.dimensions : std::nullopt;
    return a;
  }
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) != b.size(axis)) (*a.dimensions)[axis] = {};
  }
  return a;
}

// Whether the result of an op on small constants is small too.
bool stays_small(const Node& node, const Wire& result) {
  if (node.op == "NonZero" || node.op == "Unique" || node.op == "Compress") return true;
  if (result.is_sequence || !result.dimensions) return false;
  double size = 1;
  for (const Dimension& it : *result.dimensions) {
    if (it.size < 0) return false;
    size *= static_cast<double>(std::max<int64_t>(it.size, 1));
  }
  return size <= kLargestFolded;
}

bool any_untranslated(const Wires& wires) {
  return std::ranges::any_of(wires, &Wire::is_untranslated);
}

std::vector<std::string> names_of(const Wires& wires) {
  std::vector<std::string> names(wires.size());
  std::ranges::transform(wires, names.begin(), &Wire::name);
  return names;
}

}  // namespace

int64_t Wire::rank() const {
  if (!dimensions) {
    throw InputError("the rank of '{}' is unknown; give the inputs' shapes with --input-shape",
                     name);
  }
  return std::ssize(*dimensions);
}

int64_t Wire::size(int64_t axis) const { return (*dimensions)[normalize_axis(axis, rank())].size; }

GraphBuilder::GraphBuilder(std::string source, std::string format, const ImportOptions& options)
    : options_(options) {
  scopes_.push_back({.source = std::move(source), .format = std::move(format), .opset = kOpset});
  reserved_.insert(options.fetch.begin(), options.fetch.end());
}

void GraphBuilder::reserve(const std::string& name) { reserved_.insert(name); }

std::string GraphBuilder::new_name() {
  std::string name = fmt::format("{}#{}", origin_, names_.size());
  while (reserved_.contains(name) || !names_.insert(name).second) name += '_';
  return name;
}

void GraphBuilder::claim(const std::string& name) {
  if (name.empty() || !names_.insert(name).second) {
    throw InputError("the name '{}' is empty or defined twice", name);
  }
}

Wire GraphBuilder::input(ValueInfo info) {
  claim(info.name);
  if (const auto given = options_.input_shapes.find(info.name);
      given != options_.input_shapes.end()) {
    info.dimensions = dimensions_of(given->second);
  } else if (!info.dimensions && options_.offered.contains(info.name)) {
    info.dimensions.emplace(options_.offered.at(info.name).size());
  }
  scopes_[0].inputs.push_back(info);
  return {std::move(info)};
}

Wire GraphBuilder::weight(const std::string& name, TensorSourcePtr data, InitializerMark mark) {
  claim(name);
  Wire wire = wire_like(name, data->dtype(), data->shape());
  scopes_[0].initializers.push_back({name, std::move(data), mark});
  return wire;
}

Wire GraphBuilder::constant(const Tensor& tensor) {
  Wire wire = wire_like(new_name(), tensor.dtype(), tensor.shape());
  wire.content = tensor;
  constants_.push_back({"Constant", "", {}, {wire.name}, {{"value", in_memory(tensor)}}});
  return wire;
}

Wire GraphBuilder::op(const std::string& type, const Wires& inputs, Attributes attributes) {
  return op(type, inputs, std::move(attributes), 1)[0];
}

Wires GraphBuilder::op(const std::string& type, const Wires& inputs, Attributes attributes,
                       size_t outputs) {
  if (outputs > kMaxNodes) throw InputError("{} outputs are too many", outputs);
  Node node{type, "", names_of(inputs), std::vector<std::string>(outputs, "result"),
            std::move(attributes)};
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  Wires results = infer_outputs(node, inputs, kOpset);
  if (std::optional<Wires> constants = folded(node, inputs, results)) return *std::move(constants);
  return add_node(std::move(node), inputs, std::move(results));
}

Wire GraphBuilder::cast(const Wire& value, DType dtype) {
  return value.dtype == dtype && !value.is_untranslated
             ? value
             : op("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

Wire GraphBuilder::stop_gradient(const Wire& value) {
  if (value.content || value.is_sequence) return value;
  return add_node({std::string(kStopGradientOp), "", {value.name}}, {value}, {value})[0];
}

Wires GraphBuilder::add_node(Node node, const Wires& inputs, Wires outputs) {
  if (++node_count_ > kMaxNodes) {
    throw InputError("the model passes the limit of {} nodes", kMaxNodes);
  }
  for (Wire& output : outputs) {
    output.name = new_name();
    output.is_untranslated |= any_untranslated(inputs);
  }
  node.name = origin_;
  node.outputs = names_of(outputs);
  scopes_.back().nodes.push_back(std::move(node));
  return outputs;
}

std::optional<Wires> GraphBuilder::folded(const Node& node, const Wires& inputs,
                                          const Wires& outputs) {
  const auto is_small = [](const Wire& it) {
    return !it || (it.content && it.content->size() <= kLargestFolded);
  };
  const bool is_random = is_sampler(node) || node.op == "Dropout";
  if (inputs.empty() || is_random || !std::ranges::all_of(inputs, is_small) ||
      !std::ranges::all_of(outputs, [&](const Wire& it) { return stays_small(node, it); })) {
    return std::nullopt;
  }
  Graph graph{.opset = kOpset, .nodes = {node}};
  for (size_t i = 0; i < outputs.size(); ++i) {
    graph.nodes[0].outputs[i] = std::to_string(i);
    graph.outputs.push_back({std::to_string(i)});
  }
  Program program;
  Scope scope;
  for (const Wire& input : inputs) {
    if (input) scope[input.name] = program.constant(*input.content);
  }
  std::vector<Tensor> tensors;
  try {
    lower(graph, program, scope, {.evaluate = options_.evaluate});
    for (ValueId id = 0; id < program.size(); ++id) {
      if (element_count(program[id].shape) > kLargestFolded * 16) return std::nullopt;
    }
    for (const ValueInfo& output : graph.outputs) {
      tensors.push_back(options_.evaluate(scope.at(output.name)));
    }
  } catch (const InputError&) {
    // It may lie in a branch that never runs.
    return std::nullopt;
  }
  Wires constants(tensors.size());
  std::ranges::transform(tensors, constants.begin(),
                         [&](const Tensor& it) { return constant(it); });
  return constants;
}

Graph GraphBuilder::subgraph(const Wires& arguments, const std::function<Wires()>& build,
                             Wires& results) {
  if (scopes_.size() > kMaxDepth) {
    throw InputError("branches and loops pass the limit of {} levels", kMaxDepth);
  }
  const std::string origin = origin_;
  scopes_.push_back({.source = scopes_[0].source,
                     .opset = kOpset,
                     .inputs = {arguments.begin(), arguments.end()}});
  try {
    results = build();
    origin_ = origin;
    for (const Wire& result : results) {
      if (!result) throw InputError("a branch or loop leaves a result undefined");
      // ONNX wants each output to be a value of the subgraph's own.
      ValueInfo output = add_node({"Identity", "", {result.name}}, {result}, {result})[0];
      output.dimensions.reset();
      scopes_.back().outputs.push_back(std::move(output));
    }
  } catch (...) {
    scopes_.pop_back();
    throw;
  }
  Graph graph = std::move(scopes_.back());
  scopes_.pop_back();
  drop_unread_nodes(graph);
  return graph;
}

Wires GraphBuilder::branch(const Wire& condition, const std::function<Wires()>& then_branch,
                           const std::function<Wires()>& else_branch) {
  if (condition.content && condition.content->size() == 1) {
    return condition.content->to_vector<double>()[0] != 0 ? then_branch() : else_branch();
  }
  Node node{"If", "", {cast(condition, DType::kBool).name}};
  Wires results;
  Wires others;
  attach_subgraph(node, "then_branch", subgraph({}, then_branch, results));
  attach_subgraph(node, "else_branch", subgraph({}, else_branch, others));
  if (results.size() != others.size()) {
    throw InputError("its branches give {} and {} results", results.size(), others.size());
  }
  if (results.empty()) return {};
  std::ranges::transform(results, others, results.begin(), either);
  return add_node(std::move(node), {condition}, std::move(results));
}

Wires GraphBuilder::loop(const Wire& limit, const Wire& condition, const Wires& state,
                         const std::function<Wires(const Wire&, const Wires&)>& body) {
  Wires inputs = {limit, condition};
  inputs.insert(inputs.end(), state.begin(), state.end());
  Wires arguments = {wire_like(new_name(), DType::kInt64, {}),
                     wire_like(new_name(), DType::kBool, {})};
  for (const Wire& initial : state) {
    if (!initial) throw InputError("a loop's state has no first value");
    arguments.push_back(without_sizes(initial));
    arguments.back().name = new_name();
  }
  Wires results;
  Graph inside = subgraph(
      arguments, [&] { return body(arguments[0], {arguments.begin() + 2, arguments.end()}); },
      results);
  if (results.size() < 1 + state.size()) throw InputError("a loop's body gives too few results");
  // Other runtimes would hold a state to the rank that it starts with.
  for (ValueInfo& input : std::span(inside.inputs).subspan(2)) input.dimensions.reset();
  Node node{"Loop", "", names_of(inputs)};
  attach_subgraph(node, "body", std::move(inside));
  inputs.push_back(results[0]);
  results.erase(results.begin());
  if (results.empty()) return {};
  for (size_t i = 0; i < results.size(); ++i) {
    Wire& result = results[i];
    result.content.reset();
    if (i < state.size()) {
      result = either(state[i], result);
    } else if (result.dimensions) {
      result.dimensions->insert(result.dimensions->begin(), Dimension{});
    }
  }
  return add_node(std::move(node), inputs, std::move(results));
}

Wires GraphBuilder::attempt(const std::string& type, const Wires& inputs, size_t outputs,
                            const std::function<Wires()>& translate) {
  Node node{type, "", names_of(inputs)};
  const std::string origin = origin_;
  if (translate) {
    try {
      return translate();
    } catch (const InputError& error) {
      if (node_count_ > kMaxNodes) throw;
      if (any_untranslated(inputs)) node.op = kUntranslatedOp;
      node.attributes[std::string(kProblemAttribute)] = std::string(error.what());
    }
  }
  origin_ = origin;
  if (outputs > kMaxNodes) throw InputError("{} outputs are too many", outputs);
  return add_node(std::move(node), inputs,
                  Wires(std::max<size_t>(outputs, 1), Wire{.is_untranslated = true}));
}

Graph GraphBuilder::finish(const NamedWires& outputs, const NamedWires& named) {
  Graph graph = std::move(scopes_[0]);
  graph.nodes.insert(graph.nodes.begin(), constants_.begin(), constants_.end());
  std::map<std::string, std::string> meanings;
  for (const NamedWires* list : {&outputs, &named}) {
    for (const auto& [name, wire] : *list) {
      if (!wire) throw InputError("{}: nothing defines '{}'", graph.source, name);
      if (!meanings.try_emplace(name, wire.name).second) continue;
      if (name != wire.name) {
        if (!names_.insert(name).second) {
          throw InputError("{}: '{}' names two values", graph.source, name);
        }
        graph.nodes.push_back({"Identity", name, {wire.name}, {name}});
      }
      graph.outputs.push_back(wire);
      graph.outputs.back().name = name;
    }
  }
  drop_unread_nodes(graph);
  std::erase_if(graph.outputs, [&](const ValueInfo& output) {
    return std::ranges::count(outputs, output.name, &NamedWires::value_type::first) == 0;
  });
  return graph;
}

}  // namespace shoal
