#include "tests/trainer/data/data_test.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using Cache = DataTest;

TEST_F(Cache, IsReusedAfterTheFileIsTouchedAndMoved) {
  const Dataset before = prepare(numbered_rows(0, 10));
  const auto expected = values_of(whole_epoch(before));
  const Path offsets = folder / "cache/offsets.bin";
  const auto mark = fs::last_write_time(offsets) - std::chrono::hours(1);
  fs::last_write_time(offsets, mark);

  fs::remove(folder / "train.csv");
  request.config.train = {folder.write("moved/train.csv", numbered_rows(0, 10))};
  const Dataset after = prepare(IfChanged::kRefuse);
  EXPECT_EQ(after.fingerprint(), before.fingerprint());
  EXPECT_EQ(values_of(whole_epoch(after)), expected);
  EXPECT_TRUE(fs::last_write_time(offsets) == mark);
}

TEST_F(Cache, RefusesChangesByNameAndStaysAsItWas) {
  const std::string fingerprint = prepare("x,id,y\n1,a,0\n").fingerprint();
  const auto resuming = [&] { prepare(IfChanged::kRefuse); };
  request.seed = 1;
  EXPECT_THAT(resuming, FailsWith("seed was 0"));
  request.seed = 0;
  request.config.inputs["x"].missing = 0;
  EXPECT_THAT(resuming, FailsWith("settings"));
  request.config.inputs.erase("x");
  folder.write("train.csv", "x,id,y\n2,a,0\n");
  EXPECT_THAT(resuming, FailsWith("train.csv has different content"));

  EXPECT_EQ(Dataset::open(folder / "cache").fingerprint(), fingerprint);
  EXPECT_NE(prepare(IfChanged::kRebuild).fingerprint(), fingerprint);
}

TEST_F(Cache, IsRebuiltWhenDamaged) {
  const auto expected = values_of(whole_epoch(prepare(numbered_rows(0, 10))));
  for (const char* name : {"cache/summary.cbor", "cache/offsets.bin"}) {
    fs::resize_file(folder / name, 50);
    EXPECT_EQ(values_of(whole_epoch(prepare(IfChanged::kRefuse))), expected);
  }
}

TEST_F(Cache, IsEmptyAfterABadRow) {
  EXPECT_THAT(preparing("x,id,y\nbad,a,0\n"), FailsWith("line 2"));
  EXPECT_TRUE(fs::is_empty(folder / "cache"));
  EXPECT_THAT([&] { Dataset::open(folder / "cache"); }, FailsWith("no prepared data"));
}

TEST_F(Cache, AReaderNoticesAnEditButNotATouch) {
  BatchReader reader(prepare("x,id,y\n1,a,0\n"));
  const Path path = folder / "train.csv";
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  EXPECT_EQ(reader.read_train(0, 0, 1).rows(), 1);
  folder.write("train.csv", "x,id,y\n2,a,0\n");
  EXPECT_THAT([&] { reader.read_train(0, 0, 1); }, FailsWith("train.csv has changed"));
}

}  // namespace
}  // namespace shoal::testing
