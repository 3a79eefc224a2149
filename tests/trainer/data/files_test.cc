#include <cmath>

#include "common/npz/npz.h"
#include "common/random.h"
#include "tests/common/npz/fixture.h"
#include "tests/trainer/data/data_test.h"
#include "trainer/data/predict_reader.h"
#include "worker/features/keys.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using Csv = DataTest;
using Arrays = DataTest;
using Predict = DataTest;

TEST_F(Csv, GivesTheModelsInputs) {
  const Batch batch = whole_epoch(prepare("x,id,y\n1.5,007,1\n-2,\" a,\"\"b\n\",0\n"));
  const KeyHasher key("id");
  EXPECT_EQ(batch.inputs.at("x").shape(), (Shape{2, 1}));
  EXPECT_THAT(batch.inputs.at("x").to_vector<float>(), ElementsAre(1.5, -2));
  EXPECT_THAT(batch.inputs.at("id").to_vector<int64_t>(), ElementsAre(key("007"), key(" a,\"b\n")));
  EXPECT_EQ(batch.labels[0].shape(), (Shape{2, 1}));
  EXPECT_THAT(batch.labels[0].to_vector<float>(), ElementsAre(1, 0));
}

TEST_F(Csv, AsPeopleSaveItGivesTheCleanFilesResult) {
  request.config.shuffle = true;
  const auto clean = values_of(whole_epoch(prepare("x,id,y\n1,a,0\n2,b,1\n3,,1\n")));
  const std::pair<const char*, const char*> variants[] = {
      {"bom.csv", "\xef\xbb\xbf\"x\",id,y\n1,a,0\n2,b,1\n3,,1\n"},
      {"crlf.csv", "x,y,id\r\n1,0,a\r\n2,1,\"b\"\r\n3,1,\r\n"},
      {"cr.csv", "x,id,y\r1,a,0\r2,b,1\r3,,1"},
      {"blank.csv", "\n\nx,id,y\n\n1,a,0\n \t\n\r\n2,b,1\n3,,1\n\n  "},
      {"spaces.csv", "x , id, y \n 1 , a, 0\n2, b, 1 \n3, , 1\n"},
      {"notes.csv", "n,x,n,id,y\n\"a,\n\n\"\"b\",1,5\" disk,a,0\n,\"2\",,b,1\n,3,\"\",,1\n"},
      {"tabs.TSV", "x\ty\tid\n1\t0\ta\n2\t1\tb\n3\t1\t\n"},
      {"day_0", "x\tid\ty\n1\ta\t0\n2\tb\t1\n3\t\t1\n"}};
  for (const auto& [name, content] : variants) {
    EXPECT_EQ(values_of(whole_epoch(prepare(content, name))), clean) << name;
  }
  folder.write("parts/0.csv", "y,id,x\n0,a,1\n");
  folder.write("parts/1.csv", "");
  folder.write("parts/2.csv", "x,id,y");
  folder.write("parts/3/a.tsv", "id\tx\ty\nb\t2\t1\n\t3\t1\n");
  folder.write("parts/_SUCCESS", "done");
  request.config.train = {folder / "parts"};
  EXPECT_EQ(values_of(whole_epoch(prepare())), clean);
  EXPECT_THAT(log, HasSubstr("1.csv has no rows"));

  request.config.names = {"y", "x", "id"};
  EXPECT_EQ(values_of(whole_epoch(prepare("0,1,a\n1,2,b\n1,3,\n"))), clean);
  EXPECT_EQ(values_of(whole_epoch(prepare("x,id,y\n1,a,0\n2,b,1\n3,,1\n"))), clean);
}

TEST_F(Csv, OneQuoteChangesNoOtherRow) {
  const auto plain = values_of(whole_epoch(prepare(numbered_rows(0, 100) + "7,a,1\n")));
  EXPECT_EQ(values_of(whole_epoch(prepare(numbered_rows(0, 100) + "7,\"a\",1\n"))), plain);
}

TEST_F(Csv, FieldsAreCountedInEachRowWithoutQuotes) {
  const std::string start = numbered_rows(0, 40);
  EXPECT_THAT(preparing(start + "1,a\n0,1,a,0\n"), FailsWith("line 42", "2 fields"));
  EXPECT_THAT(preparing(start + "1,a,0,1,a,0\n"), FailsWith("line 42", "6 fields"));
  EXPECT_THAT(preparing(start + ",,,,,,,,,,1\n"), FailsWith("line 42", "11 fields"));
}

TEST_F(Csv, NumbersAsNamesDoNotMakeARowAHeader) {
  request.config.names = {"{0..2}"};
  request.labels[0].columns = {"0"};
  request.config.inputs["x"].columns = {"1"};
  request.config.inputs["id"].columns = {"2"};
  EXPECT_EQ(prepare("1,0,2\n0,5,5\n").train_rows(), 2);
}

TEST_F(Csv, EvaluatingOnATrainingFileGetsAWarning) {
  request.config.train = {folder / "rows"};
  request.config.eval = {folder.write("rows/test.csv", numbered_rows(0, 2))};
  prepare();
  EXPECT_THAT(log, HasSubstr("test.csv are in both"));
}

TEST_F(Csv, QuotedFieldsSurviveEveryBufferBoundary) {
  std::string text = "x,id,y\r\n";
  std::vector<int64_t> expected;
  int64_t lines = 1;
  for (uint64_t row = 0; text.size() < 3'000'000; ++row, ++lines) {
    std::string id;
    text += "1,\"";
    for (uint64_t i = random_bits(1, row) % 40; i > 0; --i) {
      id += "a,\"\n"[random_bits(row, i) % 4];
      text.append(id.back() == '"' ? 2 : 1, id.back());
      lines += id.back() == '\n';
    }
    text += "\",0\r\n";
    expected.push_back(KeyHasher("id")(id));
  }
  EXPECT_TRUE(whole_epoch(prepare(text)).inputs.at("id").to_vector<int64_t>() == expected);
  EXPECT_THAT(preparing(text + "oops,a,0"), FailsWith(fmt::format("line {}:", lines + 1)));
}

TEST_F(Csv, MayBeCompressed) {
  request.config.shuffle = true;
  const Path plain = folder.write("plain.csv", numbered_rows(0, 200));
  request.config.train = {plain, plain};
  const auto expected = values_of(whole_epoch(prepare()));
  request.config.train = {numpy_fixture("rows.csv.gz"), numpy_fixture("rows.csv.zst")};
  const Dataset dataset = prepare();
  EXPECT_EQ(values_of(whole_epoch(dataset)), expected);
  EXPECT_THAT(dataset.describe_row(205), EndsWith("rows.csv.zst line 7"));
  for (const char* name : {"rows.csv.gz", "rows.csv.zst"}) {
    const std::string whole = read_file(numpy_fixture(name));
    EXPECT_THAT(preparing(whole.substr(0, whole.size() - 9), name), FailsWith(name, "truncated"));
  }
}

TEST_F(Csv, ErrorsNameTheTrueLineAndTheColumn) {
  const std::string start = "x,id,y\r\n\r\n1,\"two\nlines\",0\r\n";
  EXPECT_THAT(preparing(start + "abc,a,0\n"), FailsWith("train.csv line 5", "'x'", "'abc'"));
  EXPECT_THAT(preparing(start + "inf,a,0\n"), FailsWith("line 5", "'x'", "finite"));
  EXPECT_THAT(preparing(start + "1,a,2\n"), FailsWith("line 5", "'y'", "'2'"));
  EXPECT_THAT(preparing(start + "1,a,\n"), FailsWith("line 5", "'y'", "missing"));
  EXPECT_THAT(preparing(start + "1,a\n1,a,0\n"), FailsWith("line 5", "2 fields", "3 columns"));
  EXPECT_THAT(preparing(start + "1,a,0,0"), FailsWith("line 5", "4 fields"));
  EXPECT_THAT(preparing(start + "1,\"a,0\n1,b,0\n"), FailsWith("line 5", "quote"));
  EXPECT_THAT(preparing(start + "1,\"a,0\n1,\"b,0\n"), FailsWith("line 5", "quote"));
  request.config.eval = {folder.write("test.csv", "x,id,y\n1,a,7\n")};
  EXPECT_THAT(preparing(start), FailsWith("test.csv line 2", "'y'"));
}

TEST_F(Csv, AWrongFileIsExplained) {
  using namespace std::string_literals;
  EXPECT_THAT(preparing("z,id,y\n1,a,0\n"), FailsWith("train.csv", "no column 'x'", "'z', 'id'"));
  EXPECT_THAT(preparing("x,id,y,x\n1,a,0,1\n"), FailsWith("2 columns named 'x'"));
  EXPECT_THAT(preparing("x id y\n1 a 0\n"), FailsWith("semicolon"));
  EXPECT_THAT(preparing("\xff\xfex\0,\0"s), FailsWith("UTF-16"));
  EXPECT_THAT(preparing("1,a,0\n"), FailsWith("data.names"));
  EXPECT_THAT(preparing("+1 3:1 11:1\n"), FailsWith("libsvm"));
  EXPECT_THAT(preparing("{\"x\": 1}\n"), FailsWith("JSON Lines"));
  EXPECT_THAT(preparing("x,id,y\n"), FailsWith("no rows", "train.csv"));
  request.labels[0].positive = "yes";
  EXPECT_THAT(preparing("x,id,y\n1,a,Yes\n"), FailsWith("\"yes\" never occurs", "'y'", "Yes"));
  request.config.names = {"c{1..4}"};
  EXPECT_THAT(preparing("1,a,0\n"), FailsWith("line 1", "3 fields", "lists 4"));
}

TEST_F(Csv, GlobsAreSortedAndMustMatch) {
  folder.write("a[1]/p2.csv", numbered_rows(1, 2));
  folder.write("a[1]/p1.csv", numbered_rows(0, 1));
  request.config.train = {folder / "a[1]/p*.csv"};
  EXPECT_THAT(whole_epoch(prepare()).inputs.at("x").to_vector<int>(), ElementsAre(0, 1));
  request.config.train = {folder / "q*.csv"};
  EXPECT_THAT([&] { prepare(); }, FailsWith("q*.csv", "matches no"));
  request.config.train = {folder / "absent.csv"};
  EXPECT_THAT([&] { prepare(); }, FailsWith("absent.csv", "no such file"));
}

TEST_F(Arrays, GiveWhatTheSameRowsInCsvGive) {
  request.config.shuffle = true;
  request.config.holdout = 0.25;
  request.config.inputs["id"].columns = {"x"};
  const auto expected = values_of(whole_epoch(prepare(numbered_rows(0, 300))));
  std::vector<int32_t> x;
  std::vector<bool> y;
  for (int i = 100; i < 300; ++i) {
    x.push_back(i);
    y.push_back(i % 2 == 1);
  }
  write_npz(folder / "rest.npz", {{"x", Tensor::vector(x)}, {"y", Tensor::vector(y)}});
  request.config.train = {folder.write("first.csv", numbered_rows(0, 100)), folder / "rest.npz"};
  const Dataset dataset = prepare();
  EXPECT_EQ(values_of(whole_epoch(dataset)), expected);
  EXPECT_THAT(dataset.describe_row(99), EndsWith("first.csv line 101"));
  EXPECT_THAT(dataset.describe_row(105), EndsWith("rest.npz row 5"));
}

TEST_F(Arrays, MayBeDeflatedTextOrInFortranOrder) {
  request.inputs = {{"x", DType::kFloat32, {2}}, {"id", DType::kInt64, {2}}};
  request.config.inputs["id"].columns = {"city", "code"};
  request.labels[0].columns = {"answer"};
  request.labels[0].positive = "yes";
  request.config.train = {numpy_fixture("rows.npz"), numpy_fixture("rows_deflated.npz")};
  const Dataset dataset = prepare();
  const KeyHasher city("city");
  const KeyHasher code("code");
  for (const int64_t begin : {0, 3}) {
    const Batch batch = BatchReader(dataset).read_train(0, begin, begin + 3);
    EXPECT_THAT(batch.inputs.at("x").to_vector<int>(), ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_THAT(batch.inputs.at("id").to_vector<int64_t>(),
                ElementsAre(-1558767857826245008, code("007"), city(""), code("7"),
                            4867179500819308106, code("abcd")));
    EXPECT_THAT(batch.labels[0].to_vector<int>(), ElementsAre(1, 0, 1));
  }
  EXPECT_EQ(dataset.describe_element("x", 1), "column 'x'[1]");
  EXPECT_EQ(dataset.describe_element("id", 1), "column 'code'");
}

TEST_F(Arrays, ErrorsNameTheArrayAndTheRow) {
  const Path path = folder / "a.npz";
  request.config.train = {path};
  const Tensor two = Tensor::vector<float>({0, 1});
  write_npz(path, {{"x", two}, {"id", two}, {"y", Tensor::vector<float>({0})}});
  EXPECT_THAT([&] { prepare(); }, FailsWith("a.npz", "'y' has 1 rows", "'x' has 2"));
  write_npz(path, {{"x", Tensor::vector<float>({0, INFINITY})}, {"id", two}, {"y", two}});
  EXPECT_THAT([&] { prepare(); }, FailsWith("a.npz row 1", "'x'", "finite"));
  write_npz(path, {{"x", Tensor::zeros(DType::kFloat32, {2, 3})}, {"id", two}, {"y", two}});
  EXPECT_THAT([&] { prepare(); }, FailsWith("a.npz", "[batch, 1]", "3 values"));
  write_npz(path, {{"x", two}, {"y", two}});
  EXPECT_THAT([&] { prepare(); }, FailsWith("no column 'id'", "'x', 'y'"));
  EXPECT_THAT(preparing(read_file(path).substr(0, 200), "a.npz"), FailsWith("a.npz", "truncated"));
}

TEST_F(Predict, GivesTrainingsInputsAndTheOriginalText) {
  request.config.inputs["x"] = {.transform = Transform::kStandardize};
  const Dataset dataset = prepare("x,id,y\n1,a,0\n3,b,1\n");
  PredictReader reader({folder.write("new.csv", "id,note,x\nb,\"p,q\", 3.00\n\na,,1\nc,,oops\n")},
                       dataset.recipe(), {"x", "note"});
  const auto rows = reader.read(2);
  const PredictBatch batch = reader.decode(*rows);
  const KeyHasher key("id");
  EXPECT_THAT(batch.inputs.at("x").to_vector<float>(), ElementsAre(1, -1));
  EXPECT_THAT(batch.inputs.at("id").to_vector<int64_t>(), ElementsAre(key("b"), key("a")));
  EXPECT_THAT(batch.kept, ElementsAre(ElementsAre(" 3.00", "1"), ElementsAre("p,q", "")));
  EXPECT_THAT(PredictReader::describe_row(*rows, 1), EndsWith("new.csv line 4"));
  EXPECT_THAT([&] { reader.decode(*reader.read(2)); },
              FailsWith("new.csv line 5", "'x'", "'oops'"));
}

TEST_F(Predict, TakesHeaderlessFilesWithOrWithoutTheLabel) {
  request.config.names = {"y", "x", "id"};
  const Dataset dataset = prepare("0,1,a\n");
  write_npz(folder / "d.npz", {{"x", Tensor::vector<int>({7, 8, 9})}});
  PredictReader reader({folder.write("a.csv", "?,5,a\n"), folder.write("b.csv", ""),
                        folder.write("c.csv", "6,a\n"), folder / "d.npz"},
                       dataset.recipe().restricted_to({"x"}));
  std::vector<std::vector<int>> batches;
  while (const auto rows = reader.read(2))
    batches.push_back(reader.decode(*rows).inputs.at("x").to_vector<int>());
  EXPECT_EQ(batches, (std::vector<std::vector<int>>{{5}, {6}, {7, 8}, {9}}));
}

}  // namespace
}  // namespace shoal::testing
