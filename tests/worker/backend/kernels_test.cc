#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>

#include "tests/support/programs.h"
#include "worker/backend/cpu/block_kernels.h"

namespace shoal::testing {
namespace {

struct Function {
  Op op;
  double (*reference)(double);
};

void expect_matches(const Function& function, std::span<const float> x) {
  std::vector<float> y(x.size() + 1, 42);
  cpu::find_float_kernel(function.op)(x.data(), nullptr, nullptr, y.data(), std::ssize(x));
  EXPECT_EQ(y.back(), 42) << "wrote past the end";
  for (size_t i = 0; i < x.size(); ++i) {
    const auto wanted = static_cast<float>(function.reference(x[i]));
    const bool close = std::isfinite(wanted)
                           ? std::abs(y[i] - wanted) <= 1e-6 * std::abs(wanted) + 1e-37
                           : y[i] == wanted || (std::isnan(y[i]) && std::isnan(wanted));
    EXPECT_TRUE(close) << "op " << static_cast<int>(function.op) << " of " << x[i] << " gave "
                       << y[i] << ", not " << wanted;
  }
}

TEST(FloatKernels, MatchTheCLibraryOnEveryTargetLengthAndAlignment) {
  const std::vector<Function> functions = {
      {Op::kExp, [](double x) { return std::exp(x); }},
      {Op::kLog, [](double x) { return std::log(x); }},
      {Op::kErf, [](double x) { return std::erf(x); }},
      {Op::kTanh, [](double x) { return std::tanh(x); }},
      {Op::kSqrt, [](double x) { return std::sqrt(x); }},
      {Op::kRound, [](double x) { return std::nearbyint(x); }},
      {Op::kRelu, [](double x) { return x < 0 ? 0 : x; }},
      {Op::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {Op::kSoftplus, [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }}};
  std::vector<float> x = random_tensor({300}, 1, -4, 4).to_vector<float>();
  for (const float edge :
       {0.0F, 1e-42F, 1e-20F, 0.5F, 2.5F, 30.0F, 88.0F, 89.0F, 200.0F, 3e38F, INFINITY, NAN}) {
    x.insert(x.end(), {edge, -edge});
  }
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    for (const Function& function : functions) {
      expect_matches(function, x);
      for (size_t length = 0; length < 34; ++length) {
        expect_matches(function, std::span(x).subspan(length % 5, length));
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(IntegerKernels, NeverTrap) {
  Program program;
  const Value a = program.input(DType::kInt64, {3});
  const Value b = program.input(DType::kInt64, {3});
  const std::vector<Tensor> found = Compiled({a / b, binary(Op::kRemainder, a, b)})(
      {Tensor::vector<int64_t>({INT64_MIN, 7, -7}), Tensor::vector<int64_t>({-1, 0, 2})});
  EXPECT_EQ(found[0].to_vector<int64_t>(), (Shape{INT64_MIN, 0, -3}));
  EXPECT_EQ(found[1].to_vector<int64_t>(), (Shape{0, 0, -1}));
}

}  // namespace
}  // namespace shoal::testing
