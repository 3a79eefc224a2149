#include <cmath>
#include <numbers>

#include "worker/lower/all_rules.h"
#include "worker/lower/fourier.h"

namespace shoal::lowering {
namespace {

constexpr int64_t kMaxSignalLength = int64_t{1} << 26;

int64_t signal_length(const Call& call, size_t index, int64_t least = 1) {
  const double length = call.number(index);
  if (!(length >= static_cast<double>(least) && length <= kMaxSignalLength)) {
    throw InputError("input {} is {}, but must be from {} to {}", index, length, least,
                     kMaxSignalLength);
  }
  return static_cast<int64_t>(length);
}

DType signal_type(const Call& call) { return call.dtype("output_datatype", DType::kFloat32); }

// level - first * cos(angle) + second * cos(2 * angle), over one turn.
Rule cosine_window_rule(double level, double first, double second) {
  return [=](const Call& call) {
    const int64_t size = signal_length(call, 0, 0);
    const auto period = static_cast<double>(call.node.flag("periodic", true) ? size : size - 1);
    const Value angle =
        cast(positions(call.program, size), DType::kFloat64) * (2 * std::numbers::pi) / period;
    return cast(level - unary(Op::kCos, angle) * first + unary(Op::kCos, angle * 2) * second,
                signal_type(call));
  };
}

// Triangles between frequencies that are evenly spaced in mels, and rounded down to bins.
Value mel_weights(const Call& call) {
  const int64_t bands = signal_length(call, 0, 0);
  const int64_t length = signal_length(call, 1);
  const int64_t bins = length / 2 + 1;
  const auto mels = [&](size_t index) { return 2595 * std::log10(1 + call.number(index) / 700); };
  const double lowest = mels(3);
  const double step = (mels(4) - lowest) / static_cast<double>(bands + 2);
  const double rate = call.number(2);
  std::vector<double> corners(bands + 2);
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double hertz = 700 * (std::pow(10, (lowest + static_cast<double>(i) * step) / 2595) - 1);
    corners[i] = std::floor(static_cast<double>(length + 1) * hertz / rate);
    if (!(step >= 0 && corners[i] >= 0 && corners[i] <= static_cast<double>(bins))) {
      throw InputError("the edges must rise, and lie between 0 and half the sample rate");
    }
  }
  const Value all = call.program.constant(Tensor::vector(corners));
  const Value left = narrow(all, 0, 0, bands);
  const Value peak = narrow(all, 0, 1, bands);
  const Value right = narrow(all, 0, 2, bands);
  const Value bin = cast(positions(call.program, bins, 0, 2), DType::kFloat64);
  const Value slope =
      where(less(bin, peak), (bin - left) / (peak - left), (right - bin) / (right - peak));
  return cast(where(equal(bin, peak), scalar_like(bin, 1), unary(Op::kRelu, slope)),
              signal_type(call));
}

// Cut, or padded with zeros.
Value with_length(Value x, int64_t axis, int64_t length) {
  if (length <= x.dimension(axis)) return narrow(x, axis, 0, length);
  Shape missing = x.shape();
  missing[x.axis(axis)] = length - x.dimension(axis);
  return concat({x, filled(x, missing, 0)}, axis);
}

// The last axis holds a real part, and perhaps an imaginary one.
Value checked_signal(Value x) {
  if (!is_floating(x.dtype()) || x.rank() < 2 || (x.dimension(-1) != 1 && x.dimension(-1) != 2)) {
    throw InputError("expected floats with a last dimension of 1 or 2, got {} {}", x.dtype(),
                     to_string(x.shape()));
  }
  return x;
}

Value complex_transform(Value x, bool inverse) {
  return fourier_transform(with_length(x, -1, 2), inverse);
}

Value spectrum_of(Value signal, bool onesided) {
  const int64_t length = signal.dimension(-2);
  Value spectrum = complex_transform(signal, false);
  if (signal.dimension(-1) == 1 && length % 2 == 0) {
    // A real signal's Nyquist term is real, which rounding would blur.
    const Value part = reshape(positions(signal.program(), 2 * length), {length, 2});
    const Value noise = scalar_like(part, static_cast<double>(length + 1));
    spectrum = zero_unless(logical_not(equal(part, noise)), spectrum);
  }
  return onesided ? narrow(spectrum, -2, 0, length / 2 + 1) : spectrum;
}

// The real signal of which `half` is the spectrum up to the Nyquist frequency.
Value real_signal(Value half, int64_t length) {
  // Each term but the first and the Nyquist one also stands for its conjugate.
  std::vector<double> weights(length / 2 + 1, 2);
  weights.front() = 1;
  if (length % 2 == 0) weights.back() = 1;
  const Value weighted =
      with_length(half, -2, std::ssize(weights)) *
      unsqueeze(half.program().constant(Tensor::vector(weights).cast(half.dtype())), 1);
  return narrow(complex_transform(with_length(weighted, -2, length), true), -1, 0, 1);
}

Value discrete_fourier(const Call& call) {
  Value x = checked_signal(call[0]);
  const int64_t axis = x.axis(call.optional(2) ? call.whole_number(2)
                                               : call.integer("axis", call.opset < 20 ? 1 : -2));
  if (axis == x.rank() - 1) throw InputError("the last axis holds the parts of a number");
  Axes swapped = axis_range(0, x.rank());
  std::swap(swapped[axis], swapped[x.rank() - 2]);
  x = transpose(x, swapped);
  const bool inverse = call.node.flag("inverse");
  const bool onesided = call.node.flag("onesided");
  const int64_t length = call.optional(1)      ? signal_length(call, 1)
                         : inverse && onesided ? 2 * (x.dimension(-2) - 1)
                                               : x.dimension(-2);
  if (length < 1) throw InputError("the signal is empty");
  const Value result = !inverse   ? spectrum_of(with_length(x, -2, length), onesided)
                       : onesided ? real_signal(x, length)
                                  : complex_transform(with_length(x, -2, length), true);
  return transpose(result / static_cast<double>(inverse ? length : 1), swapped);
}

Value short_time_fourier(const Call& call) {
  const Value x = checked_signal(call[0]);
  const int64_t step = signal_length(call, 1);
  const int64_t length = call.optional(3)   ? signal_length(call, 3)
                         : call.optional(2) ? call[2].size()
                                            : x.dimension(-2);
  if (length < 1 || length > x.dimension(-2)) {
    throw InputError("frames of {} do not fit signal {}", length, to_string(call[0].shape()));
  }
  const Value starts = positions(call.program, (x.dimension(-2) - length) / step + 1, 0, 2) *
                       static_cast<double>(step);
  Value frames = gather(x, starts + positions(call.program, length), -2);
  if (call.optional(2)) frames = frames * reshape(call[2], {length, 1});
  return spectrum_of(frames, call.node.flag("onesided", true));
}

}  // namespace

void add_signal_rules(Rules& rules) {
  rules["HannWindow"] = cosine_window_rule(0.5, 0.5, 0);
  rules["HammingWindow"] = cosine_window_rule(25.0 / 46, 21.0 / 46, 0);
  rules["BlackmanWindow"] = cosine_window_rule(0.42, 0.5, 0.08);
  rules["MelWeightMatrix"] = mel_weights;
  rules["DFT"] = discrete_fourier;
  rules["STFT"] = short_time_fourier;
}

}  // namespace shoal::lowering
