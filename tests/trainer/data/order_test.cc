#include "trainer/data/order.h"

#include <cmath>
#include <numeric>

#include "tests/trainer/data/data_test.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using Order = DataTest;

std::vector<int64_t> count_to(int64_t end) {
  std::vector<int64_t> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<int64_t> sorted(std::vector<int64_t> numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

TEST(ShuffledOrder, HasEveryRowOnceInBoundedWindows) {
  for (const int64_t window_rows : {1, 16, 4096}) {
    for (const int64_t rows : {1, 2, 17, 4095, 4096, 4097, 20'001}) {
      const data::ShuffledOrder order{rows, window_rows, 3};
      std::vector<int64_t> seen;
      while (std::ssize(seen) < rows) {
        const data::Window window = order.window_at(1, std::ssize(seen));
        ASSERT_EQ(window.begin, std::ssize(seen));
        ASSERT_EQ(order.window_at(1, window.end() - 1).rows, window.rows);
        ASSERT_LE(std::ssize(window.rows), window_rows);
        for (const uint32_t i : window.shuffled) seen.push_back(window.rows[i]);
      }
      EXPECT_TRUE(sorted(seen) == count_to(rows)) << rows << " in windows of " << window_rows;
    }
  }
}

TEST(ShuffledOrder, MixesAFileSortedByLabelToTheEnd) {
  constexpr int64_t kRows = 100'000'003;
  const data::ShuffledOrder order{kRows, data::window_rows_for(100), 0};
  for (const int64_t place : {int64_t{0}, kRows / 2, kRows - 1}) {
    const data::Window window = order.window_at(0, place);
    const auto late = std::count_if(window.shuffled.end() - 1000, window.shuffled.end(),
                                    [&](uint32_t i) { return window.rows[i] >= kRows / 2; });
    EXPECT_NEAR(late, 500, 80);
  }
}

TEST(ShuffledOrder, WindowsAreBoundedInBytes) {
  for (const uint64_t bytes : {1, 785, 150'528, 20'000'000}) {
    EXPECT_LE(data::window_rows_for(bytes) * bytes, 32u << 20);
    EXPECT_GE(data::window_rows_for(bytes), 1);
  }
}

// Not an outside truth: a checkpoint holds a place in this order, so it must never change.
TEST(ShuffledOrder, IsTheSameInEveryRelease) {
  const data::Window window = data::ShuffledOrder{1'000'003, 65'536, 7}.window_at(2, 500'000);
  EXPECT_EQ(window.rows[window.shuffled[500'000 - window.begin]], 781'593);
  EXPECT_EQ(data::Holdout(0.1, 7).held_row(1000), 10'003);
}

TEST(Holdout, FindsTheNthRowOfEitherKind) {
  for (const double share : {0.001, 0.1, 0.3, 0.5, 0.97}) {
    const data::Holdout holdout(share, 5);
    int64_t held = 0;
    for (int64_t row = 0; row < 10'000; ++row) {
      const bool is_held = holdout.contains(row);
      ASSERT_EQ(is_held ? holdout.held_row(held) : holdout.training_row(row - held), row);
      held += is_held;
    }
    EXPECT_EQ(held, std::llround(share * 10'000));
  }
}

TEST_F(Order, DoesNotDependOnWhoReadsWhichSlice) {
  request.config.shuffle = true;
  request.config.holdout = 0.1;
  folder.write("rows/a.csv", numbered_rows(0, 30'000));
  folder.write("rows/b.csv", "");
  folder.write("rows/c.csv", numbered_rows(30'000, 80'003));
  request.config.train = {folder / "rows"};
  const Dataset dataset = prepare();
  const Batch whole = whole_epoch(dataset, 2);
  ASSERT_TRUE(whole.inputs.at("x").to_vector<int64_t>() == whole.row_numbers);

  BatchReader workers[] = {BatchReader(dataset), BatchReader(dataset), BatchReader(dataset)};
  std::vector<int64_t> seen;
  for (int64_t begin = 0; begin < whole.rows(); begin += 9000) {
    const int64_t size = std::min<int64_t>(9000, whole.rows() - begin);
    for (int64_t w = 0; w < 3; ++w) {
      const Batch slice =
          workers[w].read_train(2, begin + size * w / 3, begin + size * (w + 1) / 3);
      for (const int64_t x : slice.inputs.at("x").to_vector<int64_t>()) seen.push_back(x);
      workers[w].read_eval(0, 10);
    }
  }
  EXPECT_TRUE(seen == whole.row_numbers);
  EXPECT_EQ(BatchReader(dataset).read_train(2, 50'000, 50'001).row_numbers[0], seen[50'000]);
  EXPECT_FALSE(whole_epoch(dataset, 3).row_numbers == seen);

  const auto held =
      workers[0].read_eval(0, dataset.eval_rows()).inputs.at("x").to_vector<int64_t>();
  EXPECT_NEAR(held.size(), 8000, 1);
  EXPECT_TRUE(std::ranges::is_sorted(held));
  seen.insert(seen.end(), held.begin(), held.end());
  EXPECT_TRUE(sorted(seen) == count_to(80'003));

  request.seed = 1;
  EXPECT_FALSE(whole_epoch(prepare(), 2).row_numbers == whole.row_numbers);
}

TEST_F(Order, IsTheFilesWithoutShuffle) {
  request.config.eval = {folder.write("test.csv", numbered_rows(20'000, 20'002))};
  const Dataset dataset = prepare(numbered_rows(0, 20'000));
  EXPECT_TRUE(whole_epoch(dataset, 4).inputs.at("x").to_vector<int64_t>() == count_to(20'000));
  const Batch eval = BatchReader(dataset).read_eval(0, 2);
  EXPECT_THAT(eval.inputs.at("x").to_vector<int>(), ElementsAre(20'000, 20'001));
  EXPECT_THAT(dataset.describe_row(eval.row_numbers[1]), ::testing::EndsWith("test.csv line 3"));
}

TEST_F(Order, AnEmptyRangeHasTensorsWithoutRows) {
  request.labels[0].type = {.kind = LabelKind::kClass, .classes = 2};
  request.inputs[0].shape = {-1};
  BatchReader reader(prepare(numbered_rows(0, 2)));
  for (const Batch& batch : {reader.read_train(0, 2, 2), reader.read_eval(0, 0)}) {
    EXPECT_EQ(batch.inputs.at("x").shape(), (Shape{0, 1}));
    EXPECT_EQ(batch.labels[0].shape(), Shape{0});
    EXPECT_EQ(batch.labels[0].dtype(), DType::kInt64);
  }
}

TEST_F(Order, FittingSeesOnlyTheTrainingRows) {
  request.config.holdout = 0.5;
  request.config.inputs["x"] = {.transform = Transform::kStandardize};
  const Dataset dataset = prepare(numbered_rows(0, 6));
  const std::vector<int64_t> rows = whole_epoch(dataset).row_numbers;
  ASSERT_EQ(rows.size(), 3u);
  EXPECT_DOUBLE_EQ(dataset.recipe().feature("x").centers[0], (rows[0] + rows[1] + rows[2]) / 3.0);
  request.config.holdout = 0.00001;
  EXPECT_THAT([&] { prepare(); }, FailsWith("data.holdout", "no rows for evaluation"));
}

TEST_F(Order, NeedsNoLabelAndNoThread) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto before = threads();
  request.labels = {};
  const Batch batch = whole_epoch(prepare(numbered_rows(0, 9000)));
  EXPECT_EQ(batch.rows(), 9000);
  EXPECT_EQ(batch.labels.size(), 0);
  EXPECT_EQ(threads(), before);
}

}  // namespace
}  // namespace shoal::testing
