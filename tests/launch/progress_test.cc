#include "launch/cluster/progress.h"

#include "tests/support/matchers.h"

namespace shoal::launch {
namespace {

using namespace std::chrono_literals;
using ::testing::EndsWith;

constexpr Progress::Time kStart;

TEST(Progress, WritesALineEveryFewSecondsAndAtTheEnd) {
  std::string text;
  Progress progress([&](std::string_view more) { text += more; });
  // As after a resume: 10 steps a second, from step 1000.
  for (int second = 0; second <= 7; ++second) {
    progress.advance({1000 + 10 * second, 1070, 20'000, 1.0 * second}, kStart + 1s * second);
  }
  progress.close();
  EXPECT_EQ(text,
            "step 1000/1070  loss 0.000\n"
            "step 1050/1070  loss 3.000  20.0k samples/s  0:02 left\n"
            "step 1070/1070  loss 5.000  20.0k samples/s\n");
}

TEST(Progress, KeepsTheBarBelowTheLog) {
  std::string text;
  Progress progress([&](std::string_view more) { text += more; }, [] { return 77; });
  progress.advance({3999, 8000, 8, 0.9}, kStart);
  text.clear();
  progress.advance({4000, 8000, 64, 0.25}, kStart + 1s);
  progress.print("hello");
  progress.close();
  progress.print("after");
  const std::string bar =
      "[#####-----]  50%  step 4000/8000  loss 0.2500  64 samples/s  1:06:40 left";
  EXPECT_EQ(text, "\r\033[K" + bar + "\r\033[Khello\n" + bar + "\nafter\n");
}

TEST(Progress, NeverWrapsOnANarrowTerminal) {
  std::string text;
  Progress progress([&](std::string_view more) { text += more; }, [] { return 16; });
  progress.advance({1, 4, 8, 0.5}, kStart);
  EXPECT_THAT(text, EndsWith("\033[K 25%  loss 0.50"));
}

TEST(Progress, GivesUpTheStepCountBeforeTheTimeLeft) {
  std::string text;
  Progress progress([&](std::string_view more) { text += more; }, [] { return 80; });
  progress.advance({499'990, 1'000'000, 8, 0.5}, kStart);
  progress.advance({500'000, 1'000'000, 40'960, 0.5}, kStart + 1s);
  EXPECT_THAT(text, EndsWith("[######-------]  50%  loss 0.5000  41.0k samples/s  13:53:20 left"));
}

TEST(Progress, DescribesAnEvaluationWithTheLossFirst) {
  EXPECT_EQ(describe({120, 5000, {{"auc", 0.771}, {"loss", 0.43124}}}),
            "step 120, 5000 samples: loss 0.4312, auc 0.7710");
}

}  // namespace
}  // namespace shoal::launch
