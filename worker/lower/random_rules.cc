#include <bit>
#include <numbers>
#include <random>

#include "common/random.h"
#include "worker/lower/all_rules.h"
#include "worker/lower/draws.h"
#include "worker/program/host_op.h"

namespace shoal::lowering {
namespace {

// Floats in [0, 1). A node that needs several independent ones numbers them with `part`.
Value keyed_noise(const Call& call, Shape shape, int part = 0) {
  const auto integer = [&](uint64_t number) {
    return call.program.constant(Tensor::scalar(static_cast<int64_t>(number)));
  };
  uint64_t stream = call.pass();
  for (const char letter : call.node.outputs[0]) stream = random_bits(stream, letter);
  const uint64_t seed = call.node.op == "Dropout" ? call.integer("seed", 0)
                                                  : std::bit_cast<uint64_t>(call.real("seed", 0));
  const uint64_t draw = call.integer(std::string(kDrawAttribute), 0);
  stream += mix_bits(seed + mix_bits(draw + mix_bits(part)));
  Value key = integer(stream);
  Value offset = integer(0);
  int64_t axis = 0;
  if (const TrainingContext* training = call.options.training) {
    key = key + training->random_key;
    if (const auto batch = call.node.inputs.empty() ? std::nullopt : call.batch_axis()) {
      axis = batch->axis;
      offset = training->first_row * integer(batch->per_row);
    }
  }
  return random_uniform(key, offset, std::move(shape), axis);
}

// ONNX's reference implementation gives a seed the meaning that NumPy's RandomState does: a
// Mersenne Twister, with 53 bits to a number.
Value reference_noise(Program& program, int64_t seed, Shape shape) {
  const auto compute = [](std::span<const Tensor> in, const Tensor& out) {
    std::mt19937 twister(in[0].to_vector<uint32_t>()[0]);
    for (double& number : out.values<double>()) {
      const uint64_t high = twister() >> 5;
      number = static_cast<double>((high << 26) | (twister() >> 6)) * 0x1p-53;
    }
  };
  return on_host({"Dropout", compute}, {program.constant(Tensor::scalar(seed))}, DType::kFloat64,
                 std::move(shape));
}

Value drop_at_random(const Call& call) {
  const Value x = call[0];
  // Before opset 12 a node cannot say that it is in training mode, and its ratio is an attribute.
  const bool training_mode =
      call.opset < 12 ? call.options.training != nullptr : call.optional(2) && call.number(2) != 0;
  const double ratio = !training_mode     ? 0
                       : call.optional(1) ? call.number(1)
                                          : call.real("ratio", 0.5F);
  if (!(ratio >= 0 && ratio < 1)) throw InputError("the ratio {} is not in [0, 1)", ratio);
  // Before opset 10 the mask has the input's type.
  const DType mask_type = call.opset < 10 ? x.dtype() : DType::kBool;
  if (ratio == 0) {
    call.set_output(1, cast(filled(x, x.shape(), 1), mask_type));
    return x;
  }
  const auto* seed = call.node.find<int64_t>("seed");
  const Value noise = seed != nullptr && call.options.training == nullptr
                          ? reference_noise(call.program, *seed, x.shape())
                          : keyed_noise(call, x.shape());
  const Value kept = binary(Op::kLessEqual, scalar_like(noise, ratio), noise);
  call.set_output(1, cast(kept, mask_type));
  return zero_unless(kept, x * (1 / (1 - ratio)));
}

Value uniform_samples(const Call& call, const Shape& shape) {
  const double low = call.real("low", 0);
  return keyed_noise(call, shape) * (call.real("high", 1) - low) + low;
}

// The Box-Muller transform.
Value normal_samples(const Call& call, const Shape& shape) {
  const Value radius = unary(Op::kSqrt, unary(Op::kLog, 1 - keyed_noise(call, shape)) * -2);
  const Value angle = keyed_noise(call, shape, 1) * (2 * std::numbers::pi);
  return radius * unary(Op::kCos, angle) * call.real("scale", 1) + call.real("mean", 0);
}

void add_sampler(Rules& rules, const std::string& op, Value (*draw)(const Call&, const Shape&)) {
  rules[op] = [draw](const Call& call) {
    return cast(draw(call, call.node.require<Shape>("shape")),
                call.dtype("dtype", DType::kFloat32));
  };
  rules[op + "Like"] = [draw](const Call& call) {
    return cast(draw(call, call[0].shape()), call.dtype("dtype", call[0].dtype()));
  };
}

Value bernoulli_samples(const Call& call) {
  return cast(less(keyed_noise(call, call[0].shape()), cast(call[0], DType::kFloat32)),
              call.dtype("dtype", call[0].dtype()));
}

// A sample's class is the number of cumulative probabilities that its noise has reached.
Value multinomial_samples(const Call& call) {
  const Value logits = cast(call[0], DType::kFloat32);
  if (logits.rank() != 2 || logits.dimension(1) == 0) {
    throw InputError("expected [batch, classes], got {}", to_string(logits.shape()));
  }
  const Value axis = call.program.constant(Tensor::scalar(int64_t{1}));
  const Value bounds = call.apply("CumSum", {softmax(logits, 1), axis});
  const int64_t last = logits.dimension(1) - 1;
  const Value noise = keyed_noise(call, {logits.dimension(0), call.integer("sample_size", 1)}) *
                      narrow(bounds, 1, last, 1);
  const Value reached =
      binary(Op::kLessEqual, unsqueeze(narrow(bounds, 1, 0, last), 1), unsqueeze(noise, 2));
  return cast(squeeze(sum(cast(reached, DType::kInt64), {2}), {2}),
              call.dtype("dtype", DType::kInt32));
}

}  // namespace

void add_random_rules(Rules& rules) {
  rules["Dropout"] = drop_at_random;
  add_sampler(rules, "RandomUniform", uniform_samples);
  add_sampler(rules, "RandomNormal", normal_samples);
  rules["Bernoulli"] = bernoulli_samples;
  rules["Multinomial"] = multinomial_samples;
}

}  // namespace shoal::lowering
