#include <cmath>

#include "worker/lower/all_rules.h"
#include "worker/lower/attention.h"
#include "worker/lower/windows.h"

namespace shoal::lowering {
namespace {

// Multiplies each head of `a` by the head of `b` that its group shares, without copying `b`.
Value grouped_product(Value a, Value b) {
  const int64_t heads = a.dimension(1);
  const int64_t groups = b.dimension(1);
  if (a.rank() != 4 || b.rank() != 4 || groups == 0 || heads % groups != 0) {
    throw InputError("the heads of {} and {} do not fit", to_string(a.shape()),
                     to_string(b.shape()));
  }
  const Value stacked =
      reshape(a, {a.dimension(0), groups, heads / groups * a.dimension(2), a.dimension(3)});
  return reshape(matmul(stacked, b), {a.dimension(0), heads, a.dimension(2), b.dimension(3)});
}

Value hidden_unless(Value is_seen, Value scores) {
  return where(is_seen, scores, scalar_like(scores, -kInfinity));
}

// A query that may see nothing gives zeros, as in PyTorch, and so does its gradient.
Value masked_softmax(Value scores) {
  const Value is_blind =
      equal(reduce(Op::kReduceMax, scores, {-1}), scalar_like(scores, -kInfinity));
  const Value sees = logical_not(is_blind);
  return zero_unless(sees, softmax(zero_unless(sees, scores), -1));
}

Value with_attention_masks(const Call& call, Value scores) {
  const Shape shape = scores.shape();
  if (Value mask = call.optional(3)) {
    const bool selects = mask.dtype() == DType::kBool;
    if (!selects) mask = cast(mask, scores.dtype());
    // The keys past a short mask are hidden.
    const int64_t missing = std::max<int64_t>(shape[3] - mask.dimension(-1), 0);
    mask = expand(pad_axis(mask, mask.rank() - 1, 0, missing, selects ? 0 : -kInfinity), shape);
    scores = selects ? hidden_unless(mask, scores) : scores + mask;
  }
  if (call.node.flag("is_causal")) {
    scores =
        hidden_unless(causal_mask(scores, call.optional(4) ? call[4].dimension(2) : 0), scores);
  }
  return call.optional(6) ? hidden_unless(length_mask(scores, call[6]), scores) : scores;
}

Value standard_attention(const Call& call) {
  const auto with_past = [&](size_t index) {
    Value all = split_heads(call[index], call.integer("kv_num_heads", 0));
    if (call.optional(index + 3)) all = concat({call[index + 3], all}, 2);
    call.set_output(index, all);
    return all;
  };
  const Value keys = with_past(1);
  const Value values = with_past(2);
  const Value raw = attention_scores(split_heads(call[0], call.integer("q_num_heads", 0)), keys,
                                     call.real("scale", 0));
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? unary(Op::kTanh, raw / cap) * cap : raw;
  const Value masked = with_attention_masks(call, capped);
  const bool may_be_blind = call.optional(3) || call.optional(6);
  const Value weights = may_be_blind ? masked_softmax(masked) : softmax(masked, -1);
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  call.set_output(3, shown == 0 ? raw : shown == 1 ? capped : shown == 2 ? masked : weights);
  const Value result = weigh_values(weights, cast(values, weights.dtype()));
  return call[0].rank() == 3 ? merge_heads(result) : result;
}

Value flex_attention(const Call& call) {
  const auto modified = [&](const std::string& attribute, Value x) {
    const auto* graph = call.node.find<Subgraph>(attribute);
    if (graph == nullptr) return x;
    const DType wanted = call.dtype("softmax_precision", x.dtype());
    return cast(call.run(**graph, {cast(x, wanted)}).at(0), x.dtype());
  };
  const Value scores =
      modified("score_mod", attention_scores(call[0], call[1], call.real("scale", 0)));
  return weigh_values(modified("prob_mod", softmax(scores, -1)), call[2]);
}

// A recurrence over a [batch, head, key feature, value feature] state.
Value linear_attention(const Call& call) {
  const std::string rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t heads = call.node.require<int64_t>("kv_num_heads");
  const Value queries = split_heads(call[0], call.node.require<int64_t>("q_num_heads"));
  const Value keys = split_heads(call[1], heads);
  const Value values = split_heads(call[2], heads);
  const Value decays =
      rule.starts_with("gated") ? unary(Op::kExp, split_heads(call[4], heads)) : Value();
  const Value rates =
      rule.ends_with("delta") ? split_heads(call[5], call[5].dimension(-1)) : Value();
  const Shape shape = {keys.dimension(0), heads, keys.dimension(3), values.dimension(3)};
  Value state = call.optional(3) ? expand(call[3], shape) : filled(keys, shape, 0);
  std::vector<Value> outputs = {grouped_product(narrow(queries, 2, 0, 0), state)};
  for (int64_t time = 0; time < queries.dimension(2); ++time) {
    const auto now = [&](Value x) { return narrow(x, 2, time, 1); };
    if (decays) state = state * swap_last_two(now(decays));
    const Value news = rates ? now(rates) * (now(values) - matmul(now(keys), state)) : now(values);
    state = state + swap_last_two(now(keys)) * news;
    outputs.push_back(grouped_product(now(queries), state));
  }
  call.set_output(1, state);
  const double scale = call.real("scale", 0);
  return merge_heads(concat(outputs, 2)) *
         (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(shape[2])));
}

Value rotary_embedding(const Call& call) {
  const Value x = split_heads(call[0], call.integer("num_heads", 0));
  const int64_t asked = call.integer("rotary_embedding_dim", 0);
  const int64_t half = (asked != 0 ? asked : x.dimension(3)) / 2;
  const bool is_interleaved = call.node.flag("interleaved");
  const int64_t step = is_interleaved ? 2 : 1;
  const Value rotated = narrow(x, 3, 0, 2 * half);
  const Value real = slice(rotated, {3, 0, step}, half);
  const Value imaginary = slice(rotated, {3, is_interleaved ? 1 : half, step}, half);
  const auto factors = [&](size_t index) {
    const Value cache = call.optional(3) ? gather(call[index], call[3], 0) : call[index];
    return expand(unsqueeze(cache, -3), real.shape());
  };
  const Value cosine = factors(1);
  const Value sine = factors(2);
  const int64_t axis = is_interleaved ? 4 : 3;
  const Value pairs = concat({unsqueeze(cosine * real - sine * imaginary, axis),
                              unsqueeze(sine * real + cosine * imaginary, axis)},
                             axis);
  const Value result = concat(
      {reshape(pairs, rotated.shape()), narrow(x, 3, 2 * half, x.dimension(3) - 2 * half)}, 3);
  return call[0].rank() == 3 ? merge_heads(result) : result;
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1 || x.dimension(2) % heads != 0) {
    throw InputError("cannot split {} into {} heads", to_string(x.shape()), heads);
  }
  return transpose(reshape(x, {x.dimension(0), x.dimension(1), heads, x.dimension(2) / heads}),
                   {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  return reshape(transpose(x, {0, 2, 1, 3}),
                 {x.dimension(0), x.dimension(2), x.dimension(1) * x.dimension(3)});
}

Value attention_scores(Value queries, Value keys, double scale) {
  if (scale == 0) scale = 1 / std::sqrt(static_cast<double>(queries.dimension(-1)));
  return grouped_product(queries * scale, swap_last_two(keys));
}

Value weigh_values(Value weights, Value values) { return grouped_product(weights, values); }

Value causal_mask(Value scores, int64_t past) {
  Program& program = scores.program();
  return binary(Op::kLessEqual, positions(program, scores.dimension(3)),
                positions(program, scores.dimension(2), 0, 2) + static_cast<double>(past));
}

Value length_mask(Value scores, Value lengths) {
  return less(positions(scores.program(), scores.dimension(3)),
              reshape(cast(lengths, DType::kInt64), {scores.dimension(0), 1, 1, 1}));
}

void add_attention_rules(Rules& rules) {
  rules["Attention"] = standard_attention;
  rules["ai.onnx.preview.FlexAttention"] = flex_attention;
  rules["LinearAttention"] = linear_attention;
  rules["RotaryEmbedding"] = rotary_embedding;
}

}  // namespace shoal::lowering
