#include "worker/import/paddle/lod.h"
#include "worker/import/paddle/ops/all_rules.h"
#include "worker/import/paddle/ops/emit.h"

namespace shoal::paddle {
namespace {

struct CellKind {
  std::string op;
  Shape gate_order;  // Where Paddle keeps each of ONNX's gates.
  std::string activation;
};

CellKind cell_kind(const std::string& mode) {
  if (mode == "LSTM") return {"LSTM", {0, 3, 1, 2}};
  if (mode == "GRU") return {"GRU", {1, 0, 2}};
  if (mode != "RNN_TANH" && mode != "RNN_RELU") throw InputError("mode '{}' is unknown", mode);
  return {"RNN", {0}, mode == "RNN_TANH" ? "Tanh" : "Relu"};
}

// One weight of each direction, stacked and with its gates in ONNX's order.
Wire stacked_directions(GraphBuilder& graph, const CellKind& kind, std::span<const Wire> list,
                        int64_t directions) {
  Wires stack(directions);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const Wires gates = equal_parts(graph, list[2 * direction], 0, std::ssize(kind.gate_order));
    Wires ordered(gates.size());
    std::ranges::transform(kind.gate_order, ordered.begin(),
                           [&](int64_t gate) { return gates[gate]; });
    stack[direction] = unsqueeze(graph, concat(graph, ordered), {0});
  }
  return concat(graph, stack);
}

// The list holds an input and a hidden weight for each layer and direction, and then their biases.
void stacked_layers(Call& call) {
  GraphBuilder& graph = call.graph;
  const CellKind kind = cell_kind(call.text("mode"));
  const int64_t layers = checked_count(call.integer("num_layers", 1), "layers");
  const int64_t directions = call.flag("is_bidirec") ? 2 : 1;
  const Wires weights = call.all("WeightList");
  const Wires first_states = call.all("PreState");
  if (layers == 0 || std::ssize(weights) != 4 * layers * directions ||
      first_states.size() != (kind.op == "LSTM" ? 2 : 1)) {
    throw InputError("it has {} weights and {} states", weights.size(), first_states.size());
  }
  Attributes attributes = {
      {"hidden_size", call.integer("hidden_size")},
      {"direction", std::string(directions == 2 ? "bidirectional" : "forward")}};
  if (kind.op == "GRU") attributes["linear_before_reset"] = int64_t{1};
  if (kind.op == "RNN") attributes["activations"] = std::vector(directions, kind.activation);
  const Wire lengths =
      call.has("SequenceLength") ? graph.cast(call.in("SequenceLength"), DType::kInt32) : Wire{};
  Wire x = call.in("Input");
  std::vector<Wires> last_states(first_states.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && !call.flag("is_test") && call.number("dropout_prob", 0) > 0) {
      x = graph.op("Dropout", {x, call.scalar(DType::kFloat32, "dropout_prob"),
                               graph.scalar(DType::kBool, 1)});
    }
    const auto weight = [&](int64_t offset) {
      return stacked_directions(
          graph, kind, std::span(weights).subspan(2 * layer * directions + offset), directions);
    };
    const int64_t biases = 2 * layers * directions;
    Wires inputs = {x, weight(0), weight(1), concat(graph, {weight(biases), weight(biases + 1)}, 1),
                    lengths};
    for (const Wire& state : first_states) {
      inputs.push_back(slice(graph, state, 0, layer * directions, (layer + 1) * directions));
    }
    const Wires results = graph.op(kind.op, inputs, attributes, 1 + first_states.size());
    x = reshape(
        graph, transpose(graph, results[0], {0, 2, 1, 3}),
        Shape{0, 0, directions * checked_count(call.integer("hidden_size"), "hidden units")});
    for (size_t i = 0; i < last_states.size(); ++i) last_states[i].push_back(results[1 + i]);
  }
  call.set("Out", x);
  Wires states(last_states.size());
  std::ranges::transform(last_states, states.begin(),
                         [&](const Wires& it) { return concat(graph, it); });
  call.set_all("State", states);
}

// Runs `advance` over the steps of the sequences in Input, from the states in `slots` or zeros.
// Gives each state after each step, as rows.
Wires over_steps(Call& call, Call::SlotNames slots,
                 const std::function<Wires(const Wire&, const Wires&)>& advance) {
  GraphBuilder& graph = call.graph;
  const std::shared_ptr<const Lod> lod = call.lod = lod_in(call, "Input");
  const Wire steps = lod->to_steps(graph, call.in("Input"));
  const Wire count = as_scalar(graph, size_along(graph, steps, 1));
  const Wire shape =
      concat(graph, {size_along(graph, steps, 0), size_along(graph, call.in("Weight"), 0)});
  Wires first;
  first.reserve(slots.size());
  for (const std::string_view slot : slots)
    first.push_back(call.has(slot) ? call.in(slot) : filled(graph, shape, steps.dtype, 0));
  const bool is_reversed = call.flag("is_reverse");
  Wires results = graph.loop(count, {}, first, [&](const Wire& pass, const Wires& states) {
    const Wire step = is_reversed ? graph.op("Sub", {scalar_like(graph, pass, -1), pass}) : pass;
    const auto at_step = [&](const Wire& x) {
      return graph.op("Gather", {x, step}, {{"axis", int64_t{1}}});
    };
    const Wire is_used = unsqueeze(graph, at_step(lod->mask), {1});
    Wires next = advance(at_step(steps), states);
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = graph.op("Where", {is_used, next[i], states[i]});
    Wires outputs = {graph.scalar(DType::kBool, 1)};
    for (int copy = 0; copy < 2; ++copy) outputs.insert(outputs.end(), next.begin(), next.end());
    return outputs;
  });
  results.erase(results.begin(), results.begin() + std::ssize(first));
  for (Wire& result : results) {
    const Wire back = graph.integers({-1});
    if (is_reversed)
      result =
          graph.op("Slice", {result, back, graph.integers({INT64_MIN}), graph.integers({0}), back});
    result = lod->to_rows(graph, transpose(graph, result, {1, 0, 2}));
  }
  return results;
}

// Its input is already multiplied by the input weights. The gates are candidate, input, forget and
// output, and the bias may go on with the peepholes of the last three.
void sequence_lstm(Call& call) {
  GraphBuilder& graph = call.graph;
  const bool peeps = call.flag("use_peepholes", true);
  const Wires biases =
      equal_parts(graph, reshape(graph, call.in("Bias"), Shape{-1}), 0, peeps ? 7 : 4);
  const Wire bias = concat(graph, {biases.begin(), biases.begin() + 4});
  const Wires results = over_steps(call, {"H0", "C0"}, [&](const Wire& x, const Wires& states) {
    const Wire sums = graph.op(
        "Add", {graph.op("Add", {x, bias}), graph.op("MatMul", {states[0], call.in("Weight")})});
    const Wires gates = equal_parts(graph, sums, 1, 4);
    const auto gate = [&](size_t index, const Wire& cell) {
      return activate(
          call, call.text("gate_activation", "sigmoid"),
          peeps ? graph.op("Add", {gates[index], graph.op("Mul", {cell, biases[3 + index]})})
                : gates[index]);
    };
    const Wire candidate = activate(call, call.text("candidate_activation", "tanh"), gates[0]);
    const Wire cell = graph.op("Add", {graph.op("Mul", {candidate, gate(1, states[1])}),
                                       graph.op("Mul", {states[1], gate(2, states[1])})});
    return Wires{graph.op("Mul", {gate(3, cell),
                                  activate(call, call.text("cell_activation", "tanh"), cell)}),
                 cell};
  });
  call.set("Hidden", results[0]);
  call.set("Cell", results[1]);
}

// The gates are update, reset and candidate. The weight's memory holds a matrix for the first two,
// and then one for the third.
void sequence_gru(Call& call) {
  GraphBuilder& graph = call.graph;
  const int64_t width = call.in("Weight").size(0);
  const Wire weight = reshape(graph, call.in("Weight"), Shape{3, -1});
  const Wire gate_weight = reshape(graph, slice(graph, weight, 0, 0, 2), Shape{width, -1});
  const Wire candidate_weight = reshape(graph, slice(graph, weight, 0, 2, 3), Shape{width, -1});
  const Wires results = over_steps(call, {"H0"}, [&](const Wire& x, const Wires& states) {
    const Wires sums =
        equal_parts(graph, call.has("Bias") ? graph.op("Add", {x, call.in("Bias")}) : x, 1, 3);
    const Wire gate_sums = graph.op("Add", {concat(graph, {sums[0], sums[1]}, 1),
                                            graph.op("MatMul", {states[0], gate_weight})});
    const Wires gates = equal_parts(
        graph, activate(call, call.text("gate_activation", "sigmoid"), gate_sums), 1, 2);
    const Wire recalled =
        graph.op("MatMul", {graph.op("Mul", {gates[1], states[0]}), candidate_weight});
    Wires ends = {states[0], activate(call, call.text("activation", "tanh"),
                                      graph.op("Add", {sums[2], recalled}))};
    if (call.flag("origin_mode")) std::swap(ends[0], ends[1]);
    return Wires{graph.op(
        "Add", {ends[0], graph.op("Mul", {gates[0], graph.op("Sub", {ends[1], ends[0]})})})};
  });
  call.set("Hidden", results[0]);
}

}  // namespace

void add_recurrent_rules(Rules& rules) {
  rules["rnn"] = stacked_layers;
  rules["lstm"] = sequence_lstm;
  rules["gru"] = sequence_gru;
}

}  // namespace shoal::paddle
