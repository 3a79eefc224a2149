#include "worker/features/recipe.h"

#include <cmath>

#include "tests/support/matchers.h"
#include "worker/features/fitter.h"
#include "worker/features/vocabulary.h"

namespace shoal::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;
using enum Transform;

// From Python's xxhash package.
constexpr int64_t kUser7 = -2280193354413744260;
constexpr int64_t kUser007 = -754853378565497146;
constexpr int64_t kUserMissing = 8788928877496017171;
constexpr int64_t kCity7 = 5602927555175344971;
constexpr int64_t kItemA = -1374817997519380317;
constexpr int64_t kItemB = 2929858022560587009;
constexpr int64_t kItemC = -9017757388707162969;

Column text(std::vector<std::string> cells) { return Column::of_text(std::move(cells)); }

// Goes through JSON, so that every test also shows that nothing is lost there.
Recipe fit(const std::vector<ModelInput>& inputs, const FeatureSpecs& specs, const Columns& columns,
           std::vector<bool> training = {}) {
  RecipeFitter fitter(Recipe::plan(inputs, specs));
  training.resize(columns.begin()->second.rows(), true);
  fitter.observe(columns, training);
  return Recipe::from_json(fitter.finish().to_json());
}

// The input "x", made from one column of that name.
template <typename T = float>
std::vector<T> made(const FeatureSpec& spec, const Column& column, const Shape& shape = {}) {
  const Columns columns = {{"x", column}};
  const Recipe recipe = fit({{"x", dtype_of<T>(), shape}}, {{"x", spec}}, columns);
  return recipe.apply(columns).at("x").template to_vector<T>();
}

auto Near(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-6), values); }

TEST(Keys, AreThoseOfThePermanentFormat) {
  const Columns columns = {{"user", text({"7", "007", ""})}, {"city", text({"7", "7", "7"})}};
  const Recipe recipe = fit({{"ids", DType::kInt64, {2}}},
                            {{"ids", {.columns = {"user", "city"}, .transform = kHash}}}, columns);
  EXPECT_THAT(recipe.apply(columns).at("ids").to_vector<int64_t>(),
              ElementsAre(kUser7, kCity7, kUser007, kCity7, kUserMissing, kCity7));
}

TEST(ListColumns, KeepTheLastIdsThatAreNotMissing) {
  const Column lists = Column::of_lists(text({"c", "a", "", "b", "", "c"}), {0, 5, 5, 6});
  EXPECT_THAT(made<int64_t>({.transform = kHash, .name_space = "item"}, lists, {2}),
              ElementsAre(kItemA, kItemB, 0, 0, kItemC, 0));
  EXPECT_THAT([&] { made<int64_t>({.transform = kHash}, lists, {-1}); }, FailsWith("`length`"));
  const Column array({1, 3}, {"a", "", "b"}, nullptr);
  EXPECT_THAT(made<int64_t>({.transform = kHash, .name_space = "item", .split = "|"}, array, {3}),
              ElementsAre(kItemA, kItemB, 0));
}

TEST(ListColumns, OfNumbersAreVectorsUnlessGivenALength) {
  for (const Tensor& items :
       {Tensor::vector<float>({1, 2, 3, 6}), Tensor::vector<int32_t>({1, 2, 3, 6})}) {
    const Column lists = Column::of_lists(Column(items), {0, 2, 2, 4});
    EXPECT_THAT(made({.transform = kStandardize}, lists, {-1}), ElementsAre(-1, -1, 0, 0, 1, 1));
    EXPECT_THAT(made({.missing = 9}, lists, {2}), ElementsAre(1, 2, 9, 9, 3, 6));
    EXPECT_THAT(made({.length = 1}, lists, {1}), ElementsAre(2, 0, 6));
    EXPECT_THAT([&] { made({}, lists, {3}); }, FailsWith("2 items, not 3"));
  }
}

TEST(ListColumns, CannotBeCrossed) {
  const Columns columns = {{"a", Column::of_lists(text({"1"}), {0, 1})}, {"b", text({"2"})}};
  const FeatureSpec spec{.crosses = {Cross{{"a"}, {"b"}}}, .transform = kHash};
  EXPECT_THAT([&] { fit({{"x", DType::kInt64, {1}}}, {{"x", spec}}, columns); },
              FailsWith("'a' has lists"));
}

TEST(Keys, OfNumbersAreThoseOfTheirDecimalText) {
  const FeatureSpec spec{.transform = kHash, .name_space = "user"};
  EXPECT_THAT(made<int64_t>(spec, Column(Tensor::vector<int64_t>({7, INT64_MIN}))),
              ElementsAre(kUser7, 8920478165692067243));
  EXPECT_THAT(made<int64_t>(spec, Column(Tensor::vector<uint8_t>({7}))), ElementsAre(kUser7));
  EXPECT_THAT(made<int64_t>(spec, Column(Tensor::vector<double>({7, NAN}))),
              ElementsAre(kUser7, kUserMissing));
  EXPECT_THAT([&] { made<int64_t>(spec, Column(Tensor::vector<float>({1e9}))); },
              FailsWith("'x'", "not an exact id"));
}

TEST(Lists, KeepTheirLastItemsAndPadAtTheEnd) {
  const FeatureSpec spec{.transform = kHash, .name_space = "item", .split = "|", .length = 2};
  EXPECT_THAT(made<int64_t>(spec, text({"a|b|c", "a", "", "a||b|"}), {-1}),
              ElementsAre(kItemB, kItemC, kItemA, 0, 0, 0, kItemA, kItemB));
  EXPECT_THAT(made<int32_t>({.split = " "}, text({"4 5", "1 2 3 4", "NA"}), {3}),
              ElementsAre(4, 5, 0, 2, 3, 4, 0, 0, 0));
  EXPECT_THAT(made<double>({.transform = kStandardize, .split = ";"}, text({"1;3", ""}), {3}),
              Near({-1, 1, 0, 0, 0, 0}));
}

TEST(Numbers, TakeTheUsualSpellings) {
  EXPECT_THAT(made({.missing = 9},
                   text({" 1.5 ", "+2", "1e2", ".5", "1e-999", "", "NA", "NaN", "null", "N/A"})),
              ElementsAre(1.5, 2, 100, 0.5, 0, 9, 9, 9, 9, 9));
  for (const char* bad : {"abc", "1,5", "0x10", "1 2", "--1", "inf", "-Infinity", "1e999"}) {
    EXPECT_THAT([&] { made({.missing = 0}, text({"1", bad})); }, FailsWith("column 'x'", bad));
  }
  EXPECT_THAT([] { made({}, text({"1e300"})); }, FailsWith("float32"));
  EXPECT_THAT([] { made({}, Column(Tensor::vector<double>({1e300}))); }, FailsWith("float32"));
}

TEST(Numbers, NeverBecomeNaN) {
  EXPECT_THAT([] { made({}, text({""})); }, FailsWith("missing = 0", "data.inputs.x"));
  const Column array(Tensor::of<float>({1, 2}, {1, NAN}));
  EXPECT_THAT([&] { made({}, array, {2}); }, FailsWith("column 'x'[1]", "missing"));
  EXPECT_THAT(made({.missing = 4}, array, {2}), ElementsAre(1, 4));
  EXPECT_THAT(made<double>({.transform = kStandardize}, text({"1", "", "5"})), Near({-1, 0, 1}));
  EXPECT_THAT([] { made({.transform = kLog1p}, text({"-1"})); }, FailsWith("log1p", "clip"));
}

TEST(Numbers, ConvertToTheInputsTypeOnlyWithoutLoss) {
  EXPECT_THAT(made<int64_t>({}, text({"9007199254740993", "3.0", "1e3"})),
              ElementsAre(9007199254740993, 3, 1000));
  EXPECT_THAT(made({}, Column(Tensor::vector<uint8_t>({255}))), ElementsAre(255));
  EXPECT_THAT(made<bool>({}, text({"True", "0"})), ElementsAre(true, false));
  EXPECT_THAT([] { made<int64_t>({}, text({"1.5"})); }, FailsWith("1.5", "int64"));
  EXPECT_THAT([] { made<int64_t>({}, Column(Tensor::vector<float>({1.5}))); }, FailsWith("1.5"));
  EXPECT_THAT([] { made<int64_t>({}, text({"9223372036854775808"})); }, FailsWith("int64"));
  EXPECT_THAT([] { made<int32_t>({}, Column(Tensor::vector<int64_t>({1LL << 31}))); },
              FailsWith("2147483648", "int32"));
}

TEST(Transforms, MatchTheirFormulas) {
  const Column column = text({"-4", "0", "", "12"});
  const auto with = [&](FeatureSpec spec) {
    spec.missing = 4;
    spec.clip = {0, HUGE_VAL};
    return made<double>(spec, column);
  };
  const double deviation = std::sqrt(24.0);
  EXPECT_THAT(with({.transform = kStandardize}),
              Near({-4 / deviation, -4 / deviation, 0, 8 / deviation}));
  EXPECT_THAT(with({.transform = kLog1p}), Near({0, 0, std::log(5), std::log(13)}));
  EXPECT_THAT(with({.transform = kScale}), Near({0, 0, 1.0 / 3, 1}));
  EXPECT_THAT(with({.transform = kScale, .factor = 0.5}), Near({0, 0, 2, 6}));
  EXPECT_THAT(with({.transform = kBucketize, .boundaries = {{4, 10}}}), Near({0, 0, 1, 2}));
  EXPECT_THAT(made({.transform = kStandardize}, text({"0.1", "0.1", "0.1"})), ElementsAre(0, 0, 0));
}

TEST(Transforms, QuantilesGiveEqualBuckets) {
  std::vector<double> squares(200'000);
  for (size_t i = 0; i < squares.size(); ++i) squares[i] = static_cast<double>(i * i);
  const FeatureSpec spec{.transform = kBucketize, .buckets = 4};
  const auto buckets = made<int64_t>(spec, Column(Tensor::vector(squares)));
  for (int64_t b = 0; b < 4; ++b) EXPECT_NEAR(std::ranges::count(buckets, b), 50'000, 1500);
  EXPECT_THAT(made<int64_t>(spec, text({"0", "0", "0", "0", "0", "0", "0", "1"})),
              ElementsAre(0, 0, 0, 0, 0, 0, 0, 1));
}

TEST(Vocabulary, IsSharedByNamespaceBoundedAndFittedOnTrainingRows) {
  const Columns columns = {{"item", text({"held", "b", "a"})},
                           {"seen", text({"held|held", "b|c", "a|b"})}};
  const Recipe recipe =
      fit({{"item", DType::kInt64, {}, 4}, {"seen", DType::kInt32, {3}, 100}},
          {{"item", {.transform = kVocabulary}},
           {"seen", {.transform = kVocabulary, .name_space = "item", .split = "|"}}},
          columns, {false});
  const NamedTensors inputs = recipe.apply(columns);
  EXPECT_THAT(inputs.at("item").to_vector<int>(), ElementsAre(1, 2, 3));
  EXPECT_THAT(inputs.at("seen").to_vector<int>(), ElementsAre(1, 1, 0, 2, 1, 0, 3, 2, 0));
}

TEST(Vocabulary, KeepsEqualTextOfTwoColumnsApart) {
  const Columns columns = {{"a", text({"7"})}, {"b", text({"7"})}};
  const Recipe recipe = fit({{"x", DType::kInt64, {2}, 10}},
                            {{"x", {.columns = {"a", "b"}, .transform = kVocabulary}}}, columns);
  EXPECT_THAT(recipe.apply(columns).at("x").to_vector<int>(), ElementsAre(2, 3));
}

TEST(Vocabulary, OfAnySizeGivesEachIdItsRow) {
  for (const int64_t size : {0, 1, 2, 5, 85, 1000}) {
    std::vector<Vocabulary::Word> words;
    std::vector<int64_t> keys = {kPaddingKey};
    std::vector<int64_t> rows = {kPaddingKey};
    for (int64_t i = 0; i < size + 50; ++i) {
      if (i < size) words.push_back({"x", std::to_string(i)});
      keys.push_back(KeyHasher("x")(std::to_string(i)));
      rows.push_back(i < size ? Vocabulary::kFirstWordRow + i : Vocabulary::kUnknownRow);
    }
    Vocabulary(words).replace_by_rows(keys);
    EXPECT_EQ(keys, rows) << size;
  }
}

TEST(Vocabulary, FindsCommonIdsAmongMoreThanItCanCount) {
  std::vector<int64_t> ids(400'000);
  for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = i % 1000 == 0 ? -1 : i;
  const Recipe recipe = fit({{"x", DType::kInt64, {}, 3}}, {{"x", {.transform = kVocabulary}}},
                            {{"x", Column(Tensor::vector(ids))}});
  EXPECT_THAT(recipe.apply({{"x", text({"-1", "5"})}}).at("x").to_vector<int>(), ElementsAre(2, 1));
}

TEST(Shapes, MustBeFilled) {
  const Columns images = {{"x", Column(Tensor::zeros(DType::kUint8, {2, 4, 6}))}};
  const auto shape_for = [&](const Shape& shape) {
    return fit({{"x", DType::kFloat32, shape}}, {}, images).apply(images).at("x").shape();
  };
  EXPECT_EQ(shape_for({1, 4, 6}), (Shape{2, 1, 4, 6}));
  EXPECT_EQ(shape_for({-1}), (Shape{2, 24}));
  EXPECT_EQ(shape_for({-1, -1}), (Shape{2, 4, 6}));
  EXPECT_THAT([&] { shape_for({25}); }, FailsWith("[batch, 25]", "24 values"));
  EXPECT_THAT([&] { shape_for({6, 4}); }, FailsWith("[batch, 6, 4]", "[4, 6]", "transpose"));
  EXPECT_THAT([] { made({.split = "|", .length = 3}, text({"1"}), {4}); },
              FailsWith("[batch, 4]", "length 3"));
}

TEST(Specs, AreRefusedWhereTheyMakeNoSense) {
  const auto planning = [](const FeatureSpec& spec, DType dtype = DType::kInt64) {
    return [=] { Recipe::plan({{"x", dtype}}, {{"x", spec}}); };
  };
  EXPECT_THAT(planning({.transform = kHash, .missing = 0}), FailsWith("inputs.x", "`missing`"));
  EXPECT_THAT(planning({.name_space = "a"}), FailsWith("`namespace`"));
  EXPECT_THAT(planning({.first_index = 2}), FailsWith("`first_index`"));
  EXPECT_THAT(planning({.factor = 2}), FailsWith("`factor`"));
  EXPECT_THAT(planning({.clip = {{1, 0}}}), FailsWith("`clip`"));
  EXPECT_THAT(planning({.transform = kBucketize}), FailsWith("`boundaries` or `buckets`"));
  EXPECT_THAT(planning({.transform = kBucketize, .boundaries = {{2, 1}}}), FailsWith("increasing"));
  EXPECT_THAT(planning({.transform = kHash}, DType::kInt32), FailsWith("int64", "int32"));
  EXPECT_THAT(planning({.transform = kStandardize}), FailsWith("floating-point"));
  EXPECT_THAT(planning({.transform = kVocabulary}), FailsWith("table"));
  EXPECT_THAT([] { Recipe::plan({{"x"}}, {{"y", {}}}); }, FailsWith("inputs.y", "it has x"));
  EXPECT_THAT([] { parse_transform("log"); }, FailsWith("\"log\"", "log1p"));
}

TEST(Specs, ExpandRanges) {
  EXPECT_THAT(expand_ranges({"I{9..10}x", "{08..10}", "a{b}", "{1..2}_{0..1}"}),
              ElementsAre("I9x", "I10x", "08", "09", "10", "a{b}", "1_0", "1_1", "2_0", "2_1"));
  EXPECT_THAT([] { expand_ranges({"I{3..1}"}); }, FailsWith("backwards"));
  EXPECT_THAT([] { expand_ranges({"I{1..999999999}"}); }, FailsWith("over 1000000"));
}

TEST(Labels, AreCheckedForTheirKind) {
  const auto labels = [](LabelType type, const Column& column,
                         std::optional<std::string> positive = {}) {
    const Recipe recipe = Recipe::plan({}, {}, {{type, {"y"}, std::move(positive)}});
    return Recipe::from_json(recipe.to_json()).read_labels({{"y", column}})[0].to_vector<double>();
  };
  const LabelType binary{LabelKind::kBinary};
  const LabelType classes{.kind = LabelKind::kClass, .classes = 3};
  const Column wide(Tensor::of<float>({1, 2}, {5, -6}));
  EXPECT_THAT(labels(binary, text({"0", "0.25", "TRUE"})), ElementsAre(0, 0.25, 1));
  EXPECT_THAT(labels(binary, text({" >50K", "<=50K", "None"}), ">50K"), ElementsAre(1, 0, 0));
  EXPECT_THAT(labels(binary, Column(Tensor::vector<int8_t>({-1, 1})), "1"), ElementsAre(0, 1));
  constexpr int64_t kLong = 1234567890123456789;
  EXPECT_THAT(
      labels(binary, Column(Tensor::vector<int64_t>({kLong + 1, kLong})), std::to_string(kLong)),
      ElementsAre(0, 1));
  EXPECT_THAT(labels(classes, text({"2", "0.0"})), ElementsAre(2, 0));
  EXPECT_THAT(labels({LabelKind::kReal, 2}, wide), ElementsAre(5, -6));
  EXPECT_THAT([&] { labels(binary, text({"-1"})); }, FailsWith("'y'", "'-1'", "0 to 1"));
  EXPECT_THAT([&] { labels(binary, text({"yes"})); }, FailsWith("data.positive"));
  EXPECT_THAT([&] { labels(binary, text({""}), "yes"); }, FailsWith("missing"));
  EXPECT_THAT([&] { labels(classes, text({"3"})); }, FailsWith("'3'", "0 to 2"));
  EXPECT_THAT([&] { labels(classes, text({"cat"})); }, FailsWith("'cat'", "data.classes"));
  EXPECT_THAT([&] { labels(classes, wide); }, FailsWith("width 2"));
}

// Models store this text, so it must keep working.
constexpr std::string_view kVersion1 = R"({"version": 1, "names": [], "vocabularies": [],
  "label": {"kind": "none", "width": 1, "classes": 0, "columns": []},
  "features": [
    {"input": "a", "dtype": "float32", "shape": [1], "columns": ["age"], "clip": [null, 50],
     "transform": "standardize", "centers": [30], "spreads": [10]},
    {"input": "b", "dtype": "int64", "shape": [], "columns": ["user"], "transform": "hash"}]})";

constexpr std::string_view kVersion2 =
    R"({"version": 2, "names": [], "vocabularies": [[["a*n", "x\u001f1"]]],
  "labels": [
    {"kind": "class", "width": 1, "classes": 2, "columns": ["a"], "class_names": ["y", "x"]},
    {"kind": "weight", "width": 1, "classes": 0, "columns": ["n"]}],
  "features": [
    {"input": "c", "dtype": "int64", "shape": [], "columns": [], "transform": "vocabulary",
     "table_rows": 3, "vocabulary": 0,
     "crosses": [[{"column": "a"}, {"column": "n", "boundaries": [5]}]]}]})";

TEST(StoredRecipe, OfVersion2HasCrossesAndSeveralLabels) {
  const Recipe recipe = Recipe::from_json(kVersion2);
  const Columns columns = {{"a", text({"x", "x", "y"})}, {"n", text({"5", "4", "9"})}};
  EXPECT_THAT(recipe.apply(columns).at("c").to_vector<int64_t>(), ElementsAre(2, 1, 1));
  EXPECT_THAT(recipe.read_labels(columns)[0].to_vector<int64_t>(), ElementsAre(1, 1, 0));
  EXPECT_THAT(recipe.read_labels(columns)[1].to_vector<float>(), ElementsAre(5, 4, 9));
}

TEST(StoredRecipe, RestrictedToSomeInputsNeedsOnlyTheirColumns) {
  const Recipe whole = Recipe::from_json(kVersion1);
  const Columns columns = {{"age", text({"10", "99"})}};
  EXPECT_THAT(whole.restricted_to({"a"}).columns(), ElementsAre("age"));
  EXPECT_THAT(whole.restricted_to({"a"}).apply(columns).at("a").to_vector<float>(),
              ElementsAre(-2, 2));
  EXPECT_THAT([&] { whole.apply(columns); }, FailsWith("'user'"));
}

TEST(StoredRecipe, IsRefusedWhenDamagedOrNewer) {
  EXPECT_THAT([] { Recipe::from_json(kVersion1.substr(0, 99)); }, FailsWith("damaged"));
  EXPECT_THAT([] { Recipe::from_json(R"({"version": 3})"); }, FailsWith("version 3"));
  std::string json(kVersion1);
  json.replace(json.find("[30]"), 4, "[]");
  const Recipe recipe = Recipe::from_json(json);
  EXPECT_THAT([&] { recipe.apply({{"age", text({"1"})}}); }, FailsWith("no fitted standardize"));
}

}  // namespace
}  // namespace shoal::testing
