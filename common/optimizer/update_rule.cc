#include "common/optimizer/update_rule.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/optimizer/update_rule.cc"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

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
};

struct Tail {
  size_t count;
  HWY_INLINE Vector load(const float* from) const { return hn::LoadN(Floats(), from, count); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreN(value, Floats(), to, count); }
};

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
  const Vector scaled = hn::Div(gradient, hn::Add(hn::Sqrt(square), all(rule.eps)));
  if (rule.slot_count == (rule.centered ? 2 : 1)) return scaled;
  const Vector buffer = hn::MulAdd(access.load(slots + stride), all(rule.momentum), scaled);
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
  if (rule.kind == OptimizerKind::kFtrl)
    return ftrl_weight(rule, access, weight, gradient, slots, stride);
  if (rule.weight_decay != 0) gradient = hn::MulAdd(weight, all(rule.weight_decay), gradient);
  const Vector direction =
      rule.kind == OptimizerKind::kSgd       ? sgd_direction(rule, access, gradient, slots)
      : rule.kind == OptimizerKind::kAdagrad ? adagrad_direction(rule, access, gradient, slots)
      : rule.kind == OptimizerKind::kRmsprop
          ? rmsprop_direction(rule, access, gradient, slots, stride)
          : adam_direction(rule, access, gradient, slots, stride);
  return hn::NegMulAdd(direction, all(rule.step_size), hn::Mul(weight, all(rule.weight_scale)));
}

template <typename Access>
HWY_INLINE void step_dense(const UpdateRule& rule, Access access, const DenseUpdate& update,
                           size_t i) {
  Vector gradient = access.load(update.gradients[0] + i);
  for (const float* slice : update.gradients.subspan(1)) {
    gradient = hn::Add(gradient, access.load(slice + i));
  }
  float* slots = rule.slot_count > 0 ? update.slots + i : nullptr;
  access.store(
      step(rule, access, access.load(update.values + i), gradient, slots, update.slot_stride),
      update.new_values + i);
}

template <typename Access>
HWY_INLINE void step_row(const UpdateRule& rule, Access access, const RowUpdate& update, size_t row,
                         size_t i) {
  float* values = update.records[row] + i;
  const Vector weight = access.load(values);
  access.store(weight, update.old_values + row * update.width + i);
  access.store(step(rule, access, weight, access.load(update.gradients[row] + i),
                    values + update.width, update.width),
               values);
}

// These two take copies, which stores cannot alias, so the coefficients stay in registers.
void apply_dense(UpdateRule rule, DenseUpdate update, size_t begin, size_t end) {
  const size_t lanes = hn::Lanes(Floats());
  size_t i = begin;
  for (; i + lanes <= end; i += lanes) step_dense(rule, Whole(), update, i);
  if (i < end) step_dense(rule, Tail{end - i}, update, i);
}

void apply_rows(UpdateRule rule, RowUpdate update) {
  constexpr size_t kRowsAhead = 48;
  constexpr size_t kLineFloats = 16;
  // Past a few lines the processor's own prefetcher takes over.
  const size_t prefetched = HWY_MIN(update.width * (1 + rule.slot_count), 8 * kLineFloats);
  const size_t lanes = hn::Lanes(Floats());
  for (size_t row = 0; row < update.records.size(); ++row) {
    if (row + kRowsAhead < update.records.size()) {
      const float* ahead = update.records[row + kRowsAhead];
      for (size_t i = 0; i < prefetched; i += kLineFloats) hwy::Prefetch(ahead + i);
      // A row in a message need not start on a cache line.
      hwy::Prefetch(update.gradients[row + kRowsAhead]);
      hwy::Prefetch(update.gradients[row + kRowsAhead] + update.width - 1);
    }
    size_t i = 0;
    for (; i + lanes <= update.width; i += lanes) step_row(rule, Whole(), update, row, i);
    if (i < update.width) step_row(rule, Tail{update.width - i}, update, row, i);
  }
}

bool check_finite(const float* values, size_t count) {
  // x - x is all zero bits for a finite x, and NaN otherwise.
  const size_t lanes = hn::Lanes(Floats());
  Vector seen = hn::Zero(Floats());
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Vector x = Whole().load(values + i);
    seen = hn::Or(seen, hn::Sub(x, x));
  }
  if (i < count) {
    const Vector x = Tail{count - i}.load(values + i);
    seen = hn::Or(seen, hn::Sub(x, x));
  }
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

UpdateRule::UpdateRule(const OptimizerConfig& config, int64_t step)
    : kind(config.kind),
      slot_count(slot_names(config).size()),
      nesterov(config.nesterov),

      weight_decay(config.weight_decay),
      momentum(config.momentum),
      beta2(config.beta2),
      square_share(1 - config.beta2),
      eps(config.eps),
      centered(config.centered),
      l1(config.l1) {
  const double lr = config.lr * config.schedule.factor(step);
  step_size = lr;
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
    case OptimizerKind::kLamb:
      gradient_share = 1 - config.beta1;
      step_size = lr / (1 - std::pow(config.beta1, step));
      bias_correction2_root = std::sqrt(1 - std::pow(config.beta2, step));
      break;
    case OptimizerKind::kRmsprop:
      beta2 = config.alpha;
      square_share = 1 - config.alpha;
      break;
    case OptimizerKind::kFtrl:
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

bool all_finite(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(check_finite)(values.data(), values.size());
}

}  // namespace shoal
#endif
