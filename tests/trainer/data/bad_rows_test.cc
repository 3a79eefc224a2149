#include "trainer/data/bad_rows.h"

#include <cmath>

#include "common/npz/npz.h"
#include "common/random.h"
#include "tests/trainer/data/data_test.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using BadRows = DataTest;

TEST_F(BadRows, LeaveTheResultOfTheFileWithoutThem) {
  request.config.shuffle = true;
  request.config.holdout = 0.2;
  request.config.inputs["x"] = {.transform = Transform::kStandardize};
  constexpr const char* kBad[] = {"oops,a,0\n", "1e9,a,7\n", "1e9,a\n", "1e9,\"a\",0,0\n"};
  std::string clean = "x,id,y\n";
  std::string spoiled = clean + kBad[2];
  int64_t count = 1;
  for (uint64_t row = 0; row < 10'000; ++row) {
    const std::string line = fmt::format("{},u{},{}\n", row, row % 7, row % 2);
    clean += line;
    spoiled += line;
    // The long run fills a whole chunk.
    const uint64_t run = row == 5000 ? 9000 : random_bits(1, row) % 50 == 0 || row == 9999;
    for (uint64_t i = 0; i < run; ++i, ++count) spoiled += kBad[(row + i) % 4];
  }
  const auto everything = [](const Dataset& dataset) {
    return std::tuple(dataset.recipe().to_json(), values_of(whole_epoch(dataset, 1)),
                      values_of(BatchReader(dataset).read_eval(0, dataset.eval_rows())));
  };
  const auto expected = everything(prepare(clean));
  request.config.max_bad_rows = count;
  const Dataset dataset = prepare(spoiled);
  EXPECT_EQ(dataset.bad_rows(), count);
  EXPECT_TRUE(everything(dataset) == expected);
  EXPECT_THAT(dataset.describe_row(0), EndsWith("train.csv line 3"));
  EXPECT_THAT(log, HasSubstr("train.csv line 2: it has 2 fields"));
  EXPECT_THAT(log, HasSubstr(fmt::format("{} bad rows", count)));
}

TEST_F(BadRows, OneTooManyStopsTheJobAcrossFilesAndFormats) {
  const Tensor ids = Tensor::vector<int>({1, 1, 1});
  write_npz(folder / "a.npz",
            {{"x", Tensor::vector<float>({4, INFINITY, 5})}, {"id", ids}, {"y", ids}});
  request.config.train = {folder / "a.npz"};
  request.config.eval = {folder.write("test.csv", "x,id,y\n1,a,9\n2,a,0\nno,a,0\n")};
  request.config.max_bad_rows = 3;
  const Dataset dataset = prepare();
  EXPECT_THAT(whole_epoch(dataset).inputs.at("x").to_vector<int>(), ElementsAre(4, 5));
  EXPECT_EQ(dataset.eval_rows(), 1);
  EXPECT_THAT(log, HasSubstr("a.npz row 1: column 'x'"));

  request.config.max_bad_rows = 2;
  EXPECT_THAT([&] { prepare(IfChanged::kRefuse); }, FailsWith("3 bad rows", "max_bad_rows is 2"));
  EXPECT_EQ(Dataset::open(folder / "cache").bad_rows(), 3);
  EXPECT_THAT([&] { prepare(); }, FailsWith("test.csv line 4", "'no'", "max_bad_rows is 2"));
}

TEST(FindBadRows, ChecksFarFewerRowsThanTheSquare) {
  const data::Chunk chunk{.rows = 1024};
  int64_t checked = 0;
  const auto found = data::find_bad_rows(data::all_rows(chunk), [&](auto rows) {
    checked += std::ssize(rows);
    throw RowError(0, "bad");
  });
  EXPECT_EQ(found.size(), 1024);
  EXPECT_LE(checked, 1024 * 11);
}

}  // namespace
}  // namespace shoal::testing
