#include "worker/import/onnx/embedding_bags.h"

#include <limits>
#include <ranges>
#include <set>

#include "common/error.h"
#include "worker/import/onnx/bag_loop.h"

namespace shoal::onnx_import {
namespace {

using Name = std::string;

constexpr int64_t kScatterAddOpset = 16;

// Writes the nodes of one bag.
class BagWriter {
 public:
  BagWriter(const Graph& graph, const Node& loop, const EmbeddingBag& bag)
      : graph_(graph), loop_(loop), bag_(bag) {
    if (const Initializer* table = graph.find_initializer(bag.table)) dtype_ = table->data->dtype();
  }

  std::vector<Node> write() && {
    const Name pooled = bag_.length.empty() && !bag_.fixed_length ? uneven_bags() : even_bags();
    nodes_.push_back({"Identity", bag_.output, {pooled}, {bag_.output}});
    return std::move(nodes_);
  }

 private:
  using Mode = EmbeddingBag::Mode;

  // The ids become a matrix again, with a bag in each row.
  Name even_bags() {
    const Name shape =
        bag_.fixed_length
            ? integers({-1, *bag_.fixed_length})
            : join({add("Sub", {add("Shape", {bag_.boundaries}), integers({1})}),
                    add("Reshape", {cast(bag_.length, DType::kInt64), integers({1})})});
    const Name ids = add("Reshape", {bag_.ids, shape});
    const Name column = join({shape, integers({1})});
    const Name rows = weighted_rows(ids, column);
    const auto reduce = [&](const std::string& op, const Name& x) {
      const bool axes_are_input = graph_.opset >= (op == "ReduceSum" ? 13 : 18);
      if (axes_are_input) return add(op, {x, integers({1})}, {{"keepdims", int64_t{0}}});
      return add(op, {x}, {{"keepdims", int64_t{0}}, {"axes", Shape{1}}});
    };
    const std::string op = bag_.mode == Mode::kMax ? "ReduceMax" : "ReduceSum";
    if (!bag_.padding_id) return reduce(bag_.mode == Mode::kMean ? "ReduceMean" : op, rows);

    const Name counts = counted(ids, column);
    const double neutral = bag_.mode == Mode::kMax ? std::numeric_limits<float>::lowest() : 0;
    Name pooled = reduce(op, add("Where", {counts, rows, real(neutral)}));
    if (bag_.mode == Mode::kSum) return pooled;
    const Name sizes = reduce("ReduceSum", cast(counts, dtype_));
    if (bag_.mode == Mode::kMean) return mean(pooled, sizes);
    return add("Where", {add("Greater", {sizes, real(0)}), pooled, real(0)});
  }

  // Each row is added to its bag's sum. Ids past the last bag go to an extra one, which is dropped.
  Name uneven_bags() {
    if (bag_.mode == Mode::kMax || graph_.opset < kScatterAddOpset) {
      throw InputError(
          "{}: {} is an nn.EmbeddingBag with offsets, which is supported only with mode \"sum\" or "
          "\"mean\" and opset {} or later; or give it a padded matrix of ids",
          graph_.source, loop_.describe(), kScatterAddOpset);
    }
    const Name column = integers({-1, 1});
    const Name ends = cast(slice(bag_.boundaries, 1, INT64_MAX), DType::kInt64);
    const Name ends_at = added_up(add("Add", {add("Shape", {bag_.ids}), integers({1})}),
                                  add("Reshape", {ends, column}),
                                  filled(add("Shape", {ends}), DType::kInt64, 1), DType::kInt64);
    const Name running = add("CumSum", {ends_at, constant(Tensor::scalar(int64_t{0}))});
    const Name bag_of_id = add("Reshape", {slice(running, 0, -1), column});
    const auto sum = [&](const Name& x) {
      const Name shape = join({add("Shape", {bag_.boundaries}), slice(add("Shape", {x}), 1, 2)});
      return slice(added_up(shape, bag_of_id, x, dtype_), 0, -1);
    };
    const Name rows = weighted_rows(bag_.ids, column);
    const Name counts = bag_.padding_id ? counted(bag_.ids, column) : "";
    Name sums = sum(bag_.padding_id ? add("Where", {counts, rows, real(0)}) : rows);
    if (bag_.mode == Mode::kSum) return sums;
    return mean(sums, sum(bag_.padding_id ? cast(counts, dtype_)
                                          : filled(add("Shape", {bag_of_id}), dtype_, 1)));
  }

  // `column` is the shape of the ids and then 1.
  Name weighted_rows(const Name& ids, const Name& column) {
    Name rows = add("Gather", {bag_.table, ids});
    if (bag_.weights.empty()) return rows;
    return add("Mul", {rows, add("Reshape", {bag_.weights, column})});
  }
  Name counted(const Name& ids, const Name& column) {
    const Name padding = constant(Tensor::scalar(*bag_.padding_id));
    return add("Reshape",
               {add("Not", {add("Equal", {cast(ids, DType::kInt64), padding})}), column});
  }
  // An empty bag gives zeros.
  Name mean(const Name& sums, const Name& sizes) {
    return add("Div", {sums, add("Max", {sizes, real(1)})});
  }

  Name added_up(const Name& shape, const Name& places, const Name& values, DType dtype) {
    return add("ScatterND", {filled(shape, dtype, 0), places, values},
               {{"reduction", std::string("add")}});
  }
  Name filled(const Name& shape, DType dtype, double value) {
    return add("Expand", {constant(Tensor::scalar(value).cast(dtype)), shape});
  }
  Name slice(const Name& x, int64_t start, int64_t end) {
    return add("Slice", {x, integers({start}), integers({end})});
  }
  Name join(std::vector<Name> parts) {
    return add("Concat", std::move(parts), {{"axis", int64_t{0}}});
  }
  Name cast(const Name& x, DType dtype) {
    return add("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
  }
  Name integers(const Shape& values) { return constant(Tensor::vector(values)); }
  Name real(double value) { return constant(Tensor::scalar(value).cast(dtype_)); }
  Name constant(Tensor value) {
    return add("Constant", {}, {{"value", in_memory(std::move(value))}});
  }
  Name add(const std::string& op, std::vector<Name> inputs, Attributes attributes = {}) {
    Name name = graph_.unused_name(
        fmt::format("{}/{}_{}", loop_.name.empty() ? bag_.output : loop_.name, op, nodes_.size()));
    nodes_.push_back({op, name, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }

  const Graph& graph_;
  const Node& loop_;
  const EmbeddingBag& bag_;
  DType dtype_ = DType::kFloat32;
  std::vector<Node> nodes_;
};

// Removes those of `suspects` that nothing reads, and in turn what only they needed.
void remove_unread(Graph& graph, std::set<Name> suspects) {
  std::set<Name> read;
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  const auto is_dead = [&](const Name& name) {
    return suspects.contains(name) && !read.contains(name);
  };
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    const bool is_kept =
        std::ranges::none_of(node.outputs, is_dead) ||
        std::ranges::any_of(node.outputs, [&](const Name& name) { return read.contains(name); });
    (is_kept ? read : suspects).insert(node.inputs.begin(), node.inputs.end());
    if (is_kept) kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  std::erase_if(graph.initializers, [&](const Initializer& it) { return is_dead(it.name); });
}

void append_inner_nodes(const Node& node, std::vector<Node>& nodes) {
  for (const char* attribute : {"body", "then_branch", "else_branch"}) {
    const auto found = node.attributes.find(attribute);
    if (found == node.attributes.end() || !std::holds_alternative<Subgraph>(found->second))
      continue;
    const Graph& inner = *std::get<Subgraph>(found->second);
    for (const Initializer& tensor : inner.initializers) {
      nodes.push_back({"Constant", "", {}, {tensor.name}, {{"value", tensor.data}}});
    }
    for (const Node& step : inner.nodes) {
      nodes.push_back(step);
      append_inner_nodes(step, nodes);
    }
  }
}

// By each Loop's first output.
std::map<std::string, LoopBody> loop_bodies(const Graph& graph) {
  std::map<std::string, LoopBody> bodies;
  for (const Node& node : graph.nodes) {
    if (node.op != "Loop" || node.subgraphs().size() != 1) continue;
    const Subgraph inner = node.subgraphs()[0];
    LoopBody& body = bodies[node.outputs[0]];
    for (const ValueInfo& input : inner->own_inputs()) body.inputs.push_back(input.name);
    body.outputs = inner->output_names();
    append_inner_nodes(node, body.nodes);
  }
  return bodies;
}

}  // namespace

void replace_embedding_bags(Graph& graph) {
  const auto maker_of = [&](const Name& output) {
    return std::ranges::find_if(graph.nodes, [&](const Node& node) {
      return !node.outputs.empty() && node.outputs[0] == output;
    });
  };
  std::set<Name> suspects;
  for (const auto& [output, body] : loop_bodies(graph)) {
    const auto loop = maker_of(output);
    if (loop == graph.nodes.end()) continue;
    const std::optional<EmbeddingBag> bag = match_embedding_bag(graph, *loop, body);
    if (!bag) continue;
    const std::vector<Node> nodes = BagWriter(graph, *loop, *bag).write();
    const auto replaced = maker_of(bag->output);
    suspects.insert(replaced->inputs.begin(), replaced->inputs.end());
    for (const Node& node : body.nodes) suspects.insert(node.inputs.begin(), node.inputs.end());
    graph.nodes.insert(graph.nodes.erase(replaced), nodes.begin(), nodes.end());
  }
  if (!suspects.empty()) remove_unread(graph, std::move(suspects));
}

}  // namespace shoal::onnx_import
