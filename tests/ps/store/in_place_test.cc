#include "ps/store/store.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

// Two SGD weights that start at zero, and lose 1 at each step.
class InPlace : public ::testing::TestWithParam<ParameterKind> {
 protected:
  InPlace() {
    ParameterConfig config{"w", GetParam(), {1, 2}, make_optimizer("sgd")};
    config.optimizer.lr = 0.5;
    store_.add(config);
    if (config.is_table()) all_.keys = net::Frame::copy_of<int64_t>(std::array<int64_t, 1>{7});
  }

  void step(bool keep_previous) {
    store_.apply({.gradients = {{all_, net::Frame::copy_of<float>(std::array{2.0F, 2.0F})}},
                  .keep_previous = keep_previous});
  }
  net::Frame read(bool previous = false) {
    return store_.read({&all_, 1}, ReadMode::kTraining, previous).front();
  }

  Store store_{ShardMap{}, 0, {}};
  Selection all_;
};

INSTANTIATE_TEST_SUITE_P(, InPlace,
                         ::testing::Values(ParameterKind::kDense, ParameterKind::kDynamicTable));

TEST_P(InPlace, AStepChangesNothingThatHasBeenRead) {
  step(false);
  const net::Frame held = read();
  step(false);
  step(false);
  EXPECT_EQ(held.as<float>()[1], -1);
  EXPECT_EQ(read().as<float>()[1], -3);
}

TEST_P(InPlace, ThePreviousVersionIsRefusedUnlessItWasKept) {
  step(false);
  EXPECT_THAT([&] { read(true); }, testing::FailsWith("'w'", "not kept"));
  step(true);
  EXPECT_EQ(read(true).as<float>()[1], -1);
  EXPECT_EQ(read().as<float>()[1], -2);
}

}  // namespace
}  // namespace shoal::ps
