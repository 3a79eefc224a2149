// Every device must agree with the CPU back end, which ONNX's suite, PyTorch's results and finite
// differences check.

#include <cmath>

#include "tests/support/random_program.h"
#include "tests/worker/backend/devices/cases.h"
#include "tests/worker/backend/devices/on_device.h"

namespace shoal::testing {
namespace {

// An error counts against the element's size plus that of a typical one, since sums cancel.
void expect_close(const Tensor& found, const Tensor& wanted, double tolerance) {
  if (!is_floating(wanted.dtype())) {
    EXPECT_EQ(found.to_vector<int64_t>(), wanted.to_vector<int64_t>());
    return;
  }
  const std::vector<double> ours = found.to_vector<double>();
  const std::vector<double> theirs = wanted.to_vector<double>();
  double typical = 0;
  for (const double value : theirs) {
    if (std::abs(value) < 1e6) typical += std::abs(value) / static_cast<double>(theirs.size());
  }
  for (size_t i = 0; i < theirs.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    ASSERT_LE(std::abs(ours[i] - theirs[i]), tolerance * (std::abs(theirs[i]) + typical))
        << "element " << i << " is " << ours[i] << ", not " << theirs[i];
  }
}

void expect_agreement(const std::vector<Value>& outputs, const std::vector<Tensor>& inputs,
                      const Context& context, double tolerance) {
  const std::vector<Tensor> wanted = Compiled(outputs)(inputs);
  const Compiled compiled(outputs, context);
  compiled(inputs);  // The second run finds the arena dirty.
  const std::vector<Tensor> found = compiled(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    SCOPED_TRACE(fmt::format("output {} of shape {}", i, to_string(outputs[i].shape())));
    expect_close(found[i], wanted[i], tolerance);
  }
}

void expect_cases_agree(const Context& context, double tolerance, bool only_products) {
  for (const Case& each : conformance_cases()) {
    if (only_products && !each.has_products) continue;
    SCOPED_TRACE(each.name);
    Trial trial;
    each.build(trial);
    expect_agreement(trial.outputs, trial.inputs, context, tolerance);
  }
}

TEST_P(OnDevice, EveryOpAgreesWithTheCpu) { expect_cases_agree(open(), 2e-5, false); }

// These keep 10 and 7 bits of each factor, and the errors of a few layers add up.
TEST_P(OnDevice, Tf32IsClose) {
  if (is_simulated()) GTEST_SKIP() << "only a driver's libraries round to TF32";
  expect_cases_agree(open(Precision::kTf32), 0x1p-7, true);
}
TEST_P(OnDevice, Bfloat16IsClose) { expect_cases_agree(open(Precision::kBfloat16), 0x1p-4, true); }

TEST_P(OnDevice, FusionLayoutsAndBufferReuseChangeNoResult) {
  const Context context = open();
  for (uint64_t seed = 0; seed < (is_simulated() ? 12 : 40); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    const std::vector<Shape> shapes = {{2, 3, 4, 5}, {3, 1, 8, 3}, {8, 12, 11, 16}};
    const RandomProgram random(seed, shapes[seed % 3]);
    expect_agreement({random.values.back(), random.values[seed % 16]}, random.inputs, context,
                     1e-4);
  }
}

TEST_P(OnDevice, TheFirstIndexOutOfRangeIsReportedAndTheNextRunIsClean) {
  Program program;
  const Value ids = program.input(DType::kInt64, {1000});
  const Compiled lookup({gather(positions(program, 4), ids, 0)}, open());
  std::vector<int64_t> given(1000, -4);
  for (int64_t i = 300; i < 1000; ++i) given[i] = i + 7;
  using ::testing::Field;
  EXPECT_THAT([&] { lookup({Tensor::vector(given)}); },
              ::testing::Throws<IndexError>(::testing::AllOf(Field(&IndexError::position, 300),
                                                             Field(&IndexError::index, 307))));
  given.assign(1000, 3);
  EXPECT_EQ(lookup({Tensor::vector(given)})[0].to_vector<int64_t>(), given);
}

TEST_P(OnDevice, OnlyTheBytesWithinTheExtentsTravel) {
  Program program;
  const Value a = program.input(DType::kFloat32, {8});
  const Value b = program.input(DType::kFloat32, {8});
  const auto sum = compile(program, {a + b}, open());
  std::vector<float> first(8, 1), second(8, 10), result(8);
  const std::vector<const void*> inputs = {first.data(), second.data()};
  const std::vector<void*> outputs = {result.data()};
  sum->run(inputs, outputs);
  first.assign(8, 2);
  second.assign(8, 20);
  result.assign(8, 0);
  sum->run_within({std::vector<size_t>{0, 16}, std::vector<size_t>{24}}, inputs, outputs);
  EXPECT_THAT(result, ::testing::ElementsAre(21, 21, 21, 21, 11, 11, 0, 0));
}

INSTANTIATE_TEST_SUITE_P(Devices, OnDevice, ::testing::Values("Simulated", "Cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace shoal::testing
