#include "worker/graph/dynamic_table.h"

#include <numeric>

namespace shoal {
namespace {

Shape with_one_more_row(Shape shape) {
  ++shape[0];
  return shape;
}

class AfterZeroRow final : public TensorSource {
 public:
  explicit AfterZeroRow(TensorSourcePtr rest)
      : TensorSource(rest->dtype(), with_one_more_row(rest->shape())), rest_(std::move(rest)) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    if (first_row == 0 && !out.empty()) {
      std::ranges::fill(out.first(row_bytes()), std::byte{0});
      out = out.subspan(row_bytes());
    }
    if (!out.empty()) rest_->read_rows(std::max<int64_t>(first_row - 1, 0), out);
  }

 private:
  TensorSourcePtr rest_;
};

class RowNumbers final : public TensorSource {
 public:
  explicit RowNumbers(int64_t count) : TensorSource(DType::kInt64, {count}) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    const std::span numbers(reinterpret_cast<int64_t*>(out.data()), out.size() / sizeof(int64_t));
    std::iota(numbers.begin(), numbers.end(), first_row);
  }
};

}  // namespace

void add_dynamic_table(Graph& graph, const std::string& name, const TensorSourcePtr& keys,
                       const TensorSourcePtr& rows) {
  graph.initializers.push_back({name, std::make_shared<AfterZeroRow>(rows)});
  const TensorSourcePtr all_keys = std::make_shared<AfterZeroRow>(keys);
  const TensorSourcePtr numbers = std::make_shared<RowNumbers>(all_keys->size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& gather = graph.nodes[i];
    if (gather.op != "Gather" || gather.inputs.at(0) != name) continue;
    const std::string row = graph.unused_name(gather.outputs[0] + "/row");
    Node encoder{
        std::string(kLabelEncoderOp),
        row,
        {gather.inputs.at(1)},
        {row},
        {{"keys_int64s", all_keys}, {"values_int64s", numbers}, {"default_int64", int64_t{0}}}};
    gather.inputs[1] = row;
    graph.nodes.insert(graph.nodes.begin() + static_cast<int64_t>(i++), std::move(encoder));
  }
}

std::map<std::string, TensorSourcePtr> dynamic_table_keys(const Graph& graph) {
  std::map<std::string, TensorSourcePtr> by_encoder;
  std::map<std::string, TensorSourcePtr> by_table;
  for (const Node& node : graph.nodes) {
    if (node.op == kLabelEncoderOp && node.attributes.contains("keys_int64s")) {
      by_encoder[node.outputs[0]] = node.require<TensorSourcePtr>("keys_int64s");
    } else if (node.op == "Gather" && node.inputs.size() == 2 &&
               by_encoder.contains(node.inputs[1])) {
      by_table[node.inputs[0]] = by_encoder[node.inputs[1]];
    }
  }
  return by_table;
}

}  // namespace shoal
