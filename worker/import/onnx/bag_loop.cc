#include "worker/import/onnx/bag_loop.h"

#include <array>
#include <unordered_map>

namespace shoal::onnx_import {
namespace {

using Mode = EmbeddingBag::Mode;
using Numbers = std::vector<double>;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

// Empty where there is no node or no such input, so that patterns read as chains.
std::string input_of(const Node* node, size_t index) {
  return node != nullptr && index < node->inputs.size() ? node->inputs[index] : "";
}

class BagMatcher {
 public:
  BagMatcher(const Graph& graph, const Node& loop, const LoopBody& body)
      : graph_(graph), loop_(loop), body_(body) {
    for (const auto* nodes : {&graph.nodes, &body.nodes}) {
      for (const Node& node : *nodes) {
        for (const std::string& output : node.outputs) makers_.emplace(output, &node);
      }
    }
    makers_.erase("");
  }

  // for i in range(bags): yield reduce(table[ids[starts[i]:ends[i]]] * weights[starts[i]:ends[i]])
  std::optional<EmbeddingBag> traced() const {
    if (loop_.outputs.size() != 1 || body_.inputs.size() != 2 || body_.outputs.size() != 2 ||
        constant(body_.outputs[0]) != Numbers{1}) {
      return std::nullopt;
    }
    const Node* reduce = maker(body_.outputs[1]);
    const std::optional<Mode> mode = reduce != nullptr ? mode_of(*reduce) : std::nullopt;
    if (!mode || reduce->flag("keepdims", true)) return std::nullopt;
    const Node* product = maker(input_of(reduce, 0), "Mul");
    const Node* rows = row_gather(input_of(product != nullptr ? product : reduce, 0));
    const Node* ids = maker(input_of(rows, 1), "Slice");
    const Node* weights = maker(input_of(maker(input_of(product, 1), "Unsqueeze"), 0), "Slice");
    const auto indexed = [&](const Node* slice, size_t end) {
      const Node* gather = maker(input_of(maker(input_of(slice, end), "Unsqueeze"), 0), "Gather");
      return input_of(gather, 1) == body_.inputs[0] ? input_of(gather, 0) : "";
    };
    const EmbeddingBag bag{.mode = *mode,
                           .table = input_of(rows, 0),
                           .ids = input_of(ids, 0),
                           .weights = input_of(weights, 0),
                           .boundaries = indexed(ids, 1),
                           .output = loop_.outputs[0]};
    const bool weights_follow_ids =
        indexed(weights, 1) == bag.boundaries && indexed(weights, 2) == indexed(ids, 2);
    if (!is_tail(indexed(ids, 2), bag.boundaries) || (product != nullptr && !weights_follow_ids)) {
      return std::nullopt;
    }
    return completed(bag);
  }

  // rows = table[ids] * weights, and then a while loop that appends each bag's result to a
  // sequence.
  std::optional<EmbeddingBag> dynamo() const {
    const auto join = std::ranges::find_if(graph_.nodes, [&](const Node& node) {
      return node.op == "ConcatFromSequence" && maker(input_of(&node, 0)) == &loop_;
    });
    if (join == graph_.nodes.end() || join->get<int64_t>("axis", 1) != 0 ||
        join->flag("new_axis") || !input_of(&loop_, 0).empty()) {
      return std::nullopt;
    }
    EmbeddingBag bag{.output = join->outputs[0]};
    std::optional<Mode> mode;
    for (const Node& node : body_.nodes) {
      if (const std::optional<Mode> reduction = mode_of(node)) {
        // The mean of the last bag is written as a sum.
        if (mode && (mode == Mode::kMax) != (reduction == Mode::kMax)) return std::nullopt;
        if (mode != Mode::kMean) mode = reduction;
      } else if (!read_dynamo_node(node, bag)) {
        return std::nullopt;
      }
    }
    if (!mode) return std::nullopt;
    bag.mode = *mode;
    return completed(bag);
  }

 private:
  // Returns whether the node can be part of such a loop.
  bool read_dynamo_node(const Node& node, EmbeddingBag& bag) const {
    if (node.op == "Not") {
      const std::optional<Numbers> id = constant(input_of(maker(input_of(&node, 0), "Equal"), 1));
      if (!id || id->size() != 1) return false;
      bag.padding_id = static_cast<int64_t>(id->front());
      return true;
    }
    if (!is_one_of(node, {"Slice", "Gather"})) {
      return is_one_of(node, {"Add", "Cast", "CastLike", "Concat", "Constant", "Div", "Equal",
                              "Expand", "Greater", "Identity", "If", "Less", "Loop", "Reshape",
                              "SequenceInsert", "Shape", "Size", "Sub"});
    }
    const std::string source = input_of(&node, 0);
    if (bag.boundaries.empty()) bag.boundaries = source;
    if (source == bag.boundaries) return true;
    const Node* product = maker(source, "Mul");
    if (const Node* rows = row_gather(product != nullptr ? input_of(product, 0) : source)) {
      bag.table = input_of(rows, 0);
      bag.ids = input_of(rows, 1);
      if (!is_all_ones(input_of(product, 1))) bag.weights = input_of(product, 1);
    }
    return true;
  }

  std::optional<EmbeddingBag> completed(EmbeddingBag bag) const {
    const auto is_outer = [&](const std::string& name) { return graph_.unused_name(name) != name; };
    if (bag.table.empty() || bag.ids.empty() || bag.boundaries.empty() ||
        !std::ranges::all_of(std::array{bag.table, bag.ids, bag.boundaries}, is_outer) ||
        (!bag.weights.empty() && !is_outer(bag.weights))) {
      return std::nullopt;
    }
    const Node* joined = maker(bag.boundaries, "Concat");
    const Node* range = maker(joined != nullptr ? input_of(joined, 0) : bag.boundaries, "Range");
    if (constant(input_of(range, 0)) == Numbers{0}) bag.length = input_of(range, 2);
    std::optional<Numbers> fixed = constant(bag.boundaries);
    if (const std::optional<double> count = declared_size(bag.ids); joined != nullptr && count) {
      fixed = constant(input_of(joined, 0));
      if (fixed) fixed->push_back(*count);
    }
    if (fixed && fixed->size() > 1) {
      const double length = (*fixed)[1];
      const auto is_uneven = [&](double start, double end) { return end - start != length; };
      if (length > 0 && std::ranges::adjacent_find(*fixed, is_uneven) == fixed->end()) {
        bag.fixed_length = static_cast<int64_t>(length);
      }
    }
    return bag;
  }

  // Of a reshaped input with a fixed batch size.
  std::optional<double> declared_size(const std::string& name) const {
    const ValueInfo* input = graph_.find_input(input_of(maker(name, "Reshape"), 0));
    if (input == nullptr || !input->dimensions) return std::nullopt;
    double size = 1;
    for (const Dimension& dimension : *input->dimensions) {
      if (dimension.size < 0) return std::nullopt;
      size *= static_cast<double>(dimension.size);
    }
    return size;
  }

  // The node that makes a value, looking through copies and casts.
  const Node* maker(const std::string& name) const {
    const auto found = makers_.find(original(name));
    return found == makers_.end() ? nullptr : found->second;
  }
  const Node* maker(const std::string& name, std::string_view op) const {
    const Node* node = maker(name);
    return node != nullptr && node->op == op ? node : nullptr;
  }
  std::string original(std::string name) const {
    // The body is not verified, so it may have a cycle.
    for (size_t hops = 0; hops < makers_.size(); ++hops) {
      const auto found = makers_.find(name);
      if (found == makers_.end() || !is_one_of(*found->second, {"Identity", "Cast", "CastLike"})) {
        break;
      }
      name = input_of(found->second, 0);
    }
    return name;
  }

  const Node* row_gather(const std::string& name) const {
    const Node* node = maker(name, "Gather");
    return node != nullptr && node->get<int64_t>("axis", 0) == 0 ? node : nullptr;
  }

  // Unset for a weight, which training would change.
  std::optional<Numbers> constant(const std::string& name) const {
    if (const Node* node = maker(name, "Constant")) {
      return node->require<TensorSourcePtr>("value")->load().to_vector<double>();
    }
    const Initializer* initializer = graph_.find_initializer(original(name));
    if (initializer == nullptr || (is_floating(initializer->data->dtype()) &&
                                   initializer->mark != InitializerMark::kConstant)) {
      return std::nullopt;
    }
    return initializer->data->load().to_vector<double>();
  }

  bool is_all_ones(std::string name) const {
    for (const std::string_view op : {"Unsqueeze", "Expand"}) {
      if (const Node* node = maker(name, op)) name = input_of(node, 0);
    }
    const std::optional<Numbers> numbers = constant(name);
    return numbers && std::ranges::count(*numbers, 1) == std::ssize(*numbers);
  }

  // Whether `tail` is `whole[1:]`.
  bool is_tail(const std::string& tail, const std::string& whole) const {
    if (const Node* slice = maker(tail, "Slice")) {
      const Node* copy = maker(whole, "Slice");
      const bool is_whole =
          input_of(slice, 0) == whole ||
          (input_of(slice, 0) == input_of(copy, 0) && constant(input_of(copy, 1)) == Numbers{0});
      return is_whole && constant(input_of(slice, 1)) == Numbers{1};
    }
    const std::optional<Numbers> all = constant(whole);
    return all && !all->empty() && constant(tail) == Numbers(all->begin() + 1, all->end());
  }

  // Of a reduction over the first axis.
  std::optional<Mode> mode_of(const Node& node) const {
    if (!is_one_of(node, {"ReduceSum", "ReduceMean", "ReduceMax"}) ||
        (constant(input_of(&node, 1)) != Numbers{0} && node.get<Shape>("axes", {}) != Shape{0})) {
      return std::nullopt;
    }
    return node.op == "ReduceSum" ? Mode::kSum : node.op == "ReduceMean" ? Mode::kMean : Mode::kMax;
  }

  const Graph& graph_;
  const Node& loop_;
  const LoopBody& body_;
  std::unordered_map<std::string, const Node*> makers_;
};

}  // namespace

std::optional<EmbeddingBag> match_embedding_bag(const Graph& graph, const Node& loop,
                                                const LoopBody& body) {
  const BagMatcher matcher(graph, loop, body);
  const std::optional<EmbeddingBag> traced = matcher.traced();
  return traced ? traced : matcher.dynamo();
}

}  // namespace shoal::onnx_import
