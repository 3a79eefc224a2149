#include "common/optimizer/update_rule.h"

#include <algorithm>
#include <cmath>

#include "common/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/optimizer/update_rule.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

// For lambdas, which would otherwise be compiled for no target, and might be called.
#undef SHOAL_INLINED
#define SHOAL_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// Whole vectors and the tail differ only in how they reach memory, so they give the same bits.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreU(value, Floats(), to); }
  HWY_INLINE Vector trim(Vector value) const { return value; }
};

struct Tail {
  size_t count;
  HWY_INLINE Vector load(const float* from) const { return hn::LoadN(Floats(), from, count); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreN(value, Floats(), to, count); }
  // Zeroes the lanes past the end.
  HWY_INLINE Vector trim(Vector value) const {
    return hn::IfThenElseZero(hn::FirstN(Floats(), count), value);
  }
};

template <typename Access>
struct WithoutStores {
  Access access;
  HWY_INLINE Vector load(const float* from) const { return access.load(from); }
  HWY_INLINE void store(Vector, float*) const {}
};

// Calls `visit(access, i)` for each vector of the elements in [begin, end).
template <typename Visit>
HWY_INLINE void for_each_vector(size_t begin, size_t end, const Visit& visit) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = begin;
  for (; i + lanes <= end; i += lanes) visit(Whole(), i);
  if (i < end) visit(Tail{end - i}, i);
}

HWY_INLINE Vector all(float value) { return hn::Set(Floats(), value); }

template <typename Access>
HWY_INLINE Vector sgd_direction(const UpdateRule& rule, Access access, Vector gradient,
                                float* slots) {
  if (rule.slot_count == 0) return gradient;
  const Vector buffer = hn::MulAdd(gradient, all(rule.gradient_share),
                                   hn::Mul(access.load(slots), all(rule.momentum)));
  access.store(buffer, slots);
  return rule.nesterov ? hn::MulAdd(buffer, all(rule.momentum), gradient) : buffer;
}

template <typename Access>
HWY_INLINE Vector adagrad_direction(const UpdateRule& rule, Access access, Vector gradient,
                                    float* slots) {
  const Vector sum = hn::MulAdd(gradient, gradient, access.load(slots));
  access.store(sum, slots);
  return hn::Div(gradient, hn::Add(hn::Sqrt(sum), all(rule.eps)));
}

template <typename Access>
HWY_INLINE Vector adam_direction(const UpdateRule& rule, Access access, Vector gradient,
                                 float* slots, size_t stride) {
  Vector mean = access.load(slots);
  mean = hn::MulAdd(hn::Sub(gradient, mean), all(rule.gradient_share), mean);
  access.store(mean, slots);
  Vector square = hn::MulAdd(hn::Mul(gradient, all(rule.square_share)), gradient,
                             hn::Mul(access.load(slots + stride), all(rule.beta2)));
  access.store(square, slots + stride);
  if (rule.slot_count == 3) {
    square = hn::Max(square, access.load(slots + 2 * stride));
    access.store(square, slots + 2 * stride);
  }
  const Vector root = hn::Div(hn::Sqrt(square), all(rule.bias_correction2_root));
  return hn::Div(mean, hn::Add(root, all(rule.eps)));
}

template <typename Access>
HWY_INLINE Vector lamb_direction(const UpdateRule& rule, Access access, Vector weight,
                                 Vector gradient, float* slots, size_t stride) {
  return hn::MulAdd(adam_direction(rule, access, gradient, slots, stride), all(rule.mean_scale),
                    hn::Mul(weight, all(rule.weight_decay)));
}

template <typename Access>
HWY_INLINE Vector rmsprop_direction(const UpdateRule& rule, Access access, Vector gradient,
                                    float* slots, size_t stride) {
  Vector square = hn::MulAdd(hn::Mul(gradient, all(rule.square_share)), gradient,
                             hn::Mul(access.load(slots), all(rule.beta2)));
  access.store(square, slots);
  if (rule.centered) {
    slots += stride;
    Vector mean = access.load(slots);
    mean = hn::MulAdd(hn::Sub(gradient, mean), all(rule.square_share), mean);
    access.store(mean, slots);
    // Rounding can take the variance of a steady gradient below zero.
    square = hn::ZeroIfNegative(hn::NegMulAdd(mean, mean, square));
  }
  const Vector normed = hn::Div(gradient, hn::Add(hn::Sqrt(square), all(rule.eps)));
  if (rule.slot_count == (rule.centered ? 2 : 1)) return normed;
  const Vector buffer = hn::MulAdd(access.load(slots + stride), all(rule.momentum), normed);
  access.store(buffer, slots + stride);
  return buffer;
}

// FTRL-Proximal works the weight out from its slots instead of taking a step.
template <typename Access>
HWY_INLINE Vector ftrl_weight(const UpdateRule& rule, Access access, Vector weight, Vector gradient,
                              float* slots, size_t stride) {
  const Vector old_sum = access.load(slots);
  const Vector sum = hn::MulAdd(gradient, gradient, old_sum);
  access.store(sum, slots);
  const Vector root = hn::Sqrt(sum);
  const Vector growth = hn::Div(hn::Sub(root, hn::Sqrt(old_sum)), all(rule.step_size));
  const Vector linear =
      hn::Add(access.load(slots + stride), hn::NegMulAdd(growth, weight, gradient));
  access.store(linear, slots + stride);
  const Vector excess = hn::Sub(hn::Clamp(linear, all(-rule.l1), all(rule.l1)), linear);
  const Vector divisor = hn::Add(hn::Div(root, all(rule.step_size)), all(rule.ridge));
  return hn::IfThenElseZero(hn::Gt(divisor, all(0)), hn::Div(excess, divisor));
}

// Advances the slots and returns the new weights.
template <typename Access>
HWY_INLINE Vector step(const UpdateRule& rule, Access access, Vector weight, Vector gradient,
                       float* slots, size_t stride) {
  if (rule.kind == OptimizerKind::kAssign) return gradient;
  if (rule.kind == OptimizerKind::kFtrl) {
    return ftrl_weight(rule, access, weight, gradient, slots, stride);
  }
  if (rule.kind == OptimizerKind::kLamb) {
    return hn::NegMulAdd(lamb_direction(rule, access, weight, gradient, slots, stride),
                         all(rule.step_size), weight);
  }
  if (rule.weight_decay != 0) gradient = hn::MulAdd(weight, all(rule.weight_decay), gradient);
  const Vector direction =
      rule.kind == OptimizerKind::kSgd ? sgd_direction(rule, access, gradient, slots)
      : rule.kind == OptimizerKind::kAdagrad || rule.kind == OptimizerKind::kRowwiseAdagrad
          ? adagrad_direction(rule, access, gradient, slots)
      : rule.kind == OptimizerKind::kRmsprop
          ? rmsprop_direction(rule, access, gradient, slots, stride)
          : adam_direction(rule, access, gradient, slots, stride);
  return hn::NegMulAdd(direction, all(rule.step_size), hn::Mul(weight, all(rule.weight_scale)));
}

template <typename Access>
HWY_INLINE Vector sum_of(Access access, std::span<const float* const> slices, size_t i) {
  Vector sum = access.load(slices[0] + i);
  for (const float* slice : slices.subspan(1)) sum = hn::Add(sum, access.load(slice + i));
  return sum;
}

HWY_INLINE Vector scaled(const UpdateRule& rule, Vector gradient) {
  return hn::Mul(gradient, all(rule.gradient_scale));
}

// These take copies, which stores cannot alias, so the coefficients stay in registers.
void apply_dense(UpdateRule rule, DenseUpdate update, size_t begin, size_t end) {
  for_each_vector(begin, end, [&](auto access, size_t i) SHOAL_INLINED {
    float* slots = rule.slot_count > 0 ? update.slots + i : nullptr;
    access.store(step(rule, access, access.load(update.values + i),
                      scaled(rule, sum_of(access, update.gradients, i)), slots, update.slot_stride),
                 update.new_values + i);
  });
}

LambSquares measure_lamb(UpdateRule rule, DenseUpdate update, size_t begin, size_t end) {
  Vector weights = all(0);
  Vector directions = all(0);
  for_each_vector(begin, end, [&](auto access, size_t i) SHOAL_INLINED {
    const Vector weight = access.load(update.values + i);
    const Vector direction = access.trim(lamb_direction(
        rule, WithoutStores<decltype(access)>{access}, weight,
        scaled(rule, sum_of(access, update.gradients, i)), update.slots + i, update.slot_stride));
    weights = hn::MulAdd(weight, weight, weights);
    directions = hn::MulAdd(direction, direction, directions);
  });
  return {hn::ReduceSum(Floats(), weights), hn::ReduceSum(Floats(), directions)};
}

double sum_squares(std::span<const float* const> slices, size_t begin, size_t end) {
  Vector squares = all(0);
  for_each_vector(begin, end, [&](auto access, size_t i) SHOAL_INLINED {
    const Vector sum = sum_of(access, slices, i);
    squares = hn::MulAdd(sum, sum, squares);
  });
  return hn::ReduceSum(Floats(), squares);
}

HWY_INLINE void step_row(const UpdateRule& rule, size_t width, float* record, const float* gradient,
                         float* old_values) {
  for_each_vector(0, width, [&](auto access, size_t i) SHOAL_INLINED {
    const Vector weight = access.load(record + i);
    if (old_values != nullptr) access.store(weight, old_values + i);
    access.store(step(rule, access, weight, scaled(rule, access.load(gradient + i)),
                      record + width + i, width),
                 record + i);
  });
}

// The row has one accumulator, of the mean square of its gradient.
HWY_INLINE void step_rowwise(const UpdateRule& rule, size_t width, float* record,
                             const float* gradient, float* old_values) {
  const auto decayed = [&](auto access, size_t i) SHOAL_INLINED {
    return hn::MulAdd(access.load(record + i), all(rule.weight_decay),
                      scaled(rule, access.load(gradient + i)));
  };
  Vector squares = all(0);
  for_each_vector(0, width, [&](auto access, size_t i) SHOAL_INLINED {
    const Vector slope = decayed(access, i);
    squares = hn::MulAdd(slope, slope, squares);
  });
  record[width] += hn::ReduceSum(Floats(), squares) / static_cast<float>(width);
  const Vector rate = all(rule.step_size / (std::sqrt(record[width]) + rule.eps));
  for_each_vector(0, width, [&](auto access, size_t i) SHOAL_INLINED {
    const Vector weight = access.load(record + i);
    if (old_values != nullptr) access.store(weight, old_values + i);
    access.store(hn::NegMulAdd(decayed(access, i), rate, weight), record + i);
  });
}

void apply_rows(UpdateRule rule, RowUpdate update) {
  const size_t width = update.width;
  const bool is_rowwise = rule.kind == OptimizerKind::kRowwiseAdagrad;
  const size_t record_size = is_rowwise ? width + 1 : width * (1 + rule.slot_count);
  const std::span gradients(update.gradients, update.records.size());
  const float step_size = rule.step_size;
  for (size_t row = 0; row < update.records.size(); ++row) {
    prefetch_rows_ahead(update.records, row, 0, record_size * sizeof(float));
    prefetch_rows_ahead(gradients, row, 0, width * sizeof(float));
    float* record = update.records[row];
    if (record == nullptr) continue;
    float* old_values = update.old_values != nullptr ? update.old_values + row * width : nullptr;
    if (is_rowwise) {
      step_rowwise(rule, width, record, update.gradients[row], old_values);
      continue;
    }
    if (HWY_UNLIKELY(rule.kind == OptimizerKind::kLamb)) {
      const DenseUpdate alone{{&update.gradients[row], 1}, record, record, record + width, width};
      rule.step_size = step_size * measure_lamb(rule, alone, 0, width).trust_ratio();
    }
    step_row(rule, width, record, update.gradients[row], old_values);
  }
}

bool check_finite(const float* values, size_t count) {
  // x - x is all zero bits for a finite x, and NaN otherwise.
  Vector seen = all(0);
  for_each_vector(0, count, [&](auto access, size_t i) SHOAL_INLINED {
    const Vector x = access.load(values + i);
    seen = hn::Or(seen, hn::Sub(x, x));
  });
  return hn::AllFalse(Floats(), hn::IsNaN(seen));
}

}  // namespace
}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {
namespace {

HWY_EXPORT(apply_dense);
HWY_EXPORT(apply_rows);
HWY_EXPORT(measure_lamb);
HWY_EXPORT(sum_squares);
HWY_EXPORT(check_finite);

// The moments of a weight that gets no gradient decay into subnormal numbers and stay there, and
// many x86 processors are tens of times slower on those.
class [[maybe_unused]] FlushSubnormals {
#if HWY_ARCH_X86
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace

double LambSquares::trust_ratio() const {
  return weights > 0 && update > 0 ? std::sqrt(weights / update) : 1;
}

UpdateRule::UpdateRule(const OptimizerConfig& config, int64_t step, double lr)
    : kind(config.kind),
      slot_count(slot_names(config).size()),
      nesterov(config.nesterov),
      step_size(lr),
      weight_decay(config.weight_decay),
      momentum(config.momentum),
      beta2(config.beta2),
      square_share(1 - config.beta2),
      eps(config.eps),
      centered(config.centered),
      l1(config.l1) {
  switch (kind) {
    case OptimizerKind::kSgd:
      // The first step's gradient becomes the buffer undamped.
      if (step > 1) gradient_share = 1 - config.dampening;
      break;
    case OptimizerKind::kAdagrad:
    case OptimizerKind::kRowwiseAdagrad:
      step_size = lr / (1 + (step - 1) * config.lr_decay);
      break;
    case OptimizerKind::kAdamW:
      weight_scale = 1 - lr * config.weight_decay;
      weight_decay = 0;
      [[fallthrough]];
    case OptimizerKind::kAdam:
      gradient_share = 1 - config.beta1;
      step_size = lr / (1 - std::pow(config.beta1, step));
      bias_correction2_root = std::sqrt(1 - std::pow(config.beta2, step));
      break;
    case OptimizerKind::kLamb:
      gradient_share = 1 - config.beta1;
      mean_scale = 1 / (1 - std::pow(config.beta1, step));
      bias_correction2_root = std::sqrt(1 - std::pow(config.beta2, step));
      break;
    case OptimizerKind::kRmsprop:
      beta2 = config.alpha;
      square_share = 1 - config.alpha;
      break;
    case OptimizerKind::kFtrl:
      // FTRL divides by the rate, which a schedule may take to 0.
      lr = std::max(lr, 1e-6 * config.lr);
      step_size = lr;
      ridge = 2 * config.l2 + config.beta / lr;
      break;
    case OptimizerKind::kAssign:
      break;
  }
}

void UpdateRule::apply(const DenseUpdate& update, size_t begin, size_t end) const {
  const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(apply_dense)(*this, update, begin, end);
}

void UpdateRule::apply(const RowUpdate& update) const {
  const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(apply_rows)(*this, update);
}

LambSquares UpdateRule::measure(const DenseUpdate& update, size_t begin, size_t end) const {
  const FlushSubnormals flush;
  return HWY_DYNAMIC_DISPATCH(measure_lamb)(*this, update, begin, end);
}

double squared_norm_of_sum(std::span<const float* const> slices, size_t begin, size_t end) {
  return HWY_DYNAMIC_DISPATCH(sum_squares)(slices, begin, end);
}

bool all_finite(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(check_finite)(values.data(), values.size());
}

}  // namespace shoal
#endif
