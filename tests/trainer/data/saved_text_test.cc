// CSV and TSV files as spreadsheets, exports and people write them.

#include "tests/trainer/data/data_test.h"
#include "trainer/data/format.h"
#include "trainer/data/predict_reader.h"
#include "worker/features/keys.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Texts = std::vector<std::string>;

class SavedText : public DataTest {
 protected:
  std::vector<float> numbers_in(std::string_view content, const Path& name = "train.csv") {
    return whole_epoch(prepare(content, name)).inputs.at("x").to_vector<float>();
  }

  // What a look at every column finds: whether there is a header, and each column's name and cells.
  std::pair<bool, std::vector<Texts>> survey(std::string_view content, const Path& name = "a.csv") {
    const Path path = folder.write(name, content);
    const data::ColumnRequest everything{.every_column = true};
    const auto scanner = data::csv_format().scan(path, everything, nullptr);
    const auto rows = data::all_rows(scanner->next(100, 1 << 20));
    const Columns columns = data::csv_format().decode(scanner->layout(), rows, data::Spaces::kTrim);
    std::vector<Texts> found;
    for (const data::Layout::Entry& entry : scanner->layout().columns) {
      Texts& texts = found.emplace_back(1, entry.name);
      for (const std::string_view cell : columns.at(entry.name).text()) texts.emplace_back(cell);
    }
    return {scanner->layout().csv.has_header, found};
  }
};

constexpr const char* kSavedForms[] = {
    "x;id;y\n1,5;a b;0\n2;007;1\n",
    "x;id;y\n1.5;a b;0\n2;007;1\n",
    "x|id|y\n1.5|a b|0\n2|007|1\n",
    "x\tid\ty\n1,5\ta b\t0\n2\t007\t1\n",
    "x,id,y\n\"1,5\",a b,0\n2,007,1\n",
    "\xef\xbb\xbfsep=;\r\n\"x\";\"id\";\"y\"\r\n\"1,5\";\"a b\";\"0\"\r\n\"2\";\"007\";\"1\"\r\n",
    "sep=~\nx~id~y\n1.5~a b~0\n2~007~1\n",
    "Clicks, all regions\n\nx;id;y\n1,5;a b;0\n2;007;1\n",
    "Clicks,,\nYear,2024,\n,,\nx,id,y\n1.5,a b,0\n,,\n2,007,1\n,,\n,,\n",
    "Input,Input,Target\nx,id,y\n1.5,a b,0\n2,007,1\n",
    "x, \"id\" , y\n1.5, \"a b\" , 0\n2, \"007\", 1\n",
    "x,id,y,\n1.5,a b,0,\n2,007,1,\n",
    "x,id,y\n1.5,a b,0,\n2,007,1,\n",
    "x,id,y,,\n1.5,a b,0\n2,007,1\n",
    ",x,id,y\n0,1.5,a b,0\n1,2,007,1\n",
    "x,id,y\n1.5,a b,0\n\xef\xbb\xbfx,id,y\r\n2,007,1\nx,id,y"};

TEST_F(SavedText, TrainsAndPredictsAsTheCleanFileDoes) {
  request.config.shuffle = true;
  const Dataset clean = prepare("x,id,y\n1.5,a b,0\n2,007,1\n");
  const auto expected = values_of(whole_epoch(clean));
  const KeyHasher key("id");
  for (const char* content : kSavedForms) {
    SCOPED_TRACE(content);
    EXPECT_EQ(values_of(whole_epoch(prepare(content))), expected);
    PredictReader reader({folder / "train.csv"}, clean.recipe(), {}, {});
    const PredictBatch batch = reader.decode(*reader.read(10));
    EXPECT_THAT(batch.inputs.at("x").to_vector<float>(), ElementsAre(1.5, 2));
    EXPECT_THAT(batch.inputs.at("id").to_vector<int64_t>(), ElementsAre(key("a b"), key("007")));
  }
}

TEST_F(SavedText, IsReadTheSameWithNoNamesToLookFor) {
  const std::vector<Texts> expected = {{"x", "1.5", "2"}, {"id", "a b", "007"}, {"y", "0", "1"}};
  for (const char* content : kSavedForms) {
    EXPECT_EQ(survey(content), std::pair(true, expected)) << content;
  }
}

TEST_F(SavedText, AHeaderIsToldFromARow) {
  const std::vector<Texts> expected = {
      {"column1", "1.5", "2.5"}, {"column2", "a", "b"}, {"column3", "0", "1"}};
  EXPECT_EQ(survey("1.5,a,0\n2.5,b,1\n"), std::pair(false, expected));
  EXPECT_EQ(survey("1,5;a;0\n2,5;b;1\n"), std::pair(false, expected));
  EXPECT_FALSE(survey("p,x,s\ne,x,s\np,b,y\n").first);
  EXPECT_FALSE(survey("0\t\t\t\t68fd1e64\n1\t2\t3\t\t80e26c9b\n", "day_0").first);
  EXPECT_TRUE(survey("class,cap,odor\ne,x,s\np,b,y\n").first);
  EXPECT_TRUE(survey("2023,2024,label\n5,6,0\n7,8,1\n").first);
  EXPECT_TRUE(survey("0,1,2\n5,6,0\n7,8,1\n").first);
  EXPECT_THAT(survey("seen,y\na|b|c,1\nd|e|f,0\n").second[0],
              ElementsAre("seen", "a|b|c", "d|e|f"));
}

TEST_F(SavedText, RowsAboveAHeaderAreNeverTakenForATitle) {
  EXPECT_THAT(preparing("1,a,0\n2,b,1\nx,id,y\n3,c,0\n"), FailsWith("no column 'x'"));
  prepare("Clicks\nx,id,y\n1,a,0\n");
  EXPECT_THAT(log, HasSubstr("line 2 is the header"));
  EXPECT_THAT(preparing("Clicks\n\nx,id,y\n1,a,0\nx,id,y\noops,a,0\n"),
              FailsWith("line 6", "oops"));
}

TEST_F(SavedText, NamesMayDifferInCaseAndSpaces) {
  EXPECT_THAT(numbers_in(" X ,I D,Y\xc2\xa0\n5,a,0\n"), ElementsAre(5));
  EXPECT_THAT(numbers_in("X,x,id,y\n4,5,a,0\n"), ElementsAre(5));
  EXPECT_THAT(preparing("x,ID,Id,y\n5,a,b,0\n"), FailsWith("could be 'id'", "'ID', 'Id'"));
  request.config.names = {"y", "x", "id"};
  EXPECT_THAT(numbers_in("X;ID;Y\n5;a;0\n"), ElementsAre(5));
  request.config.names.clear();
  request.config.inputs["id"].columns = {"X"};
  EXPECT_THAT(preparing("x,y\n5,0\n"), FailsWith("no column 'X'"));
}

TEST_F(SavedText, ANumberIsReadOnlyIfItHasOneMeaning) {
  EXPECT_THAT(numbers_in("x;id;y\n1.234,5;a;0\n1,250;a;0\n-2,5e2;a;0\n1\u00a0000,5;a;0\n"),
              ElementsAre(1234.5, 1.25, -250, 1000.5));
  EXPECT_THAT(numbers_in("x;id;y\n1.250;a;0\n0.5;a;0\n"), ElementsAre(1.25, 0.5));
  EXPECT_THAT(numbers_in("x,id,y\n\"1,234.5\",a,0\n1.250,a,0\n"), ElementsAre(1234.5, 1.25));
  EXPECT_THAT(numbers_in("x;id;y\n1,250;a;0,5\n"), ElementsAre(1.25));
  EXPECT_THAT(preparing("x;id;y\n12,5;a;0\n1.250;a;0\n"),
              FailsWith("line 3", "'x'", "'1.250' could mean 1250 or 1.250", "thousands"));
  EXPECT_THAT(preparing("x;id;y\n1,250;a;0\n"), FailsWith("line 2", "could mean"));
  EXPECT_THAT(preparing("x;id;y\n1.250;a;0\n"), FailsWith("line 2", "could mean"));
  EXPECT_THAT(preparing("x,id,y\n0.5,a,0\n\"1,250\",a,0\n"), FailsWith("line 3", "could mean"));
  EXPECT_THAT(preparing("x;id;y\n1,2,3;a;0\n"), FailsWith("'1,2,3' is not a number"));
}

TEST_F(SavedText, IdsAndKeptColumnsStayAsWritten) {
  const Dataset dataset = prepare("x;id;y\n1,5;1,5;0\n2;1.250;0\n");
  const KeyHasher key("id");
  EXPECT_THAT(whole_epoch(dataset).inputs.at("id").to_vector<int64_t>(),
              ElementsAre(key("1,5"), key("1.250")));
  PredictReader reader({folder / "train.csv"}, dataset.recipe(), {"x"});
  EXPECT_THAT(reader.decode(*reader.read(9)).kept, ElementsAre(ElementsAre("1,5", "2")));
}

TEST_F(SavedText, ATrailingDelimiterDoesNotHideAnExtraField) {
  EXPECT_THAT(preparing("x,y,id\n1,0,a,\n1,0,a,\n1,0,a,b\n"), FailsWith("line 4", "4 fields"));
  EXPECT_THAT(preparing("x,y,id\n1,0,a,\n1,0,a\n1,0,a\n"), FailsWith("line 2", "4 fields"));
  request.config.names = {"x", "id", "y"};
  EXPECT_THAT(numbers_in("1;a;0;\n2;b;1;\n"), ElementsAre(1, 2));
}

TEST_F(SavedText, AnIdInAnotherEncodingIsNotAnotherId) {
  EXPECT_THAT(preparing("x,id,y\n1,Z\xfcrich,0\n"), FailsWith("line 2", "'id'", "as UTF-8"));
  EXPECT_THAT(numbers_in("x,id,y,note\n1,Z\u00fcrich,0,caf\xe9\n"), ElementsAre(1));
  EXPECT_THAT(log, IsEmpty());
  prepare("x,id,y\n1,Zu\u0308rich,0\n");
  EXPECT_THAT(log, HasSubstr("accent"));
  prepare("x,id,y\n1,Paris,0\n1,PARIS.,0\n");
  EXPECT_THAT(log, HasSubstr("'PARIS.'. Ids are text, so that is not the id 'Paris'"));
}

TEST_F(SavedText, PredictSaysThatItSkipsRowsOfBareDelimiters) {
  request.config.inputs["x"].missing = 7;
  const Dataset dataset = prepare("x,id,y\n1,a,0\n");
  PredictReader reader({folder.write("new.csv", "x,id\n,\n\"\",\n")}, dataset.recipe(), {},
                       Log([this](Log::Level, std::string_view line) { log += line; }));
  EXPECT_THAT(reader.decode(*reader.read(9)).inputs.at("x").to_vector<int>(), ElementsAre(7));
  EXPECT_THAT(log, HasSubstr("new.csv line 2 has only delimiters"));
}

}  // namespace
}  // namespace shoal::testing
