#include <cmath>

#include "ps/errors.h"
#include "tests/common/optimizer/fixture.h"
#include "tests/ps/store/stores.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::FloatNear;
using ::testing::Pointwise;

const OptimizerConfig kMomentum = make_optimizer("sgd", {{"lr", 1.0}, {"momentum", 0.5}});

TEST(Store, EachParameterHasItsOwnVersionWheneverItIsAdded) {
  Stores stores(2, {{"a", ParameterKind::kDense, {2}, kMomentum}});
  stores.push(0, {}, {1, 2});
  for (Store& store : stores.each()) EXPECT_EQ(store.add(dynamic_table(1)), 1);
  stores.push(1, {7}, {3});
  stores.apply({.assignments = {slice_of(0, {}, {5, 6})}});
  EXPECT_EQ(stores.first().state(0), (ParameterState{2, 1}));
  EXPECT_EQ(stores.first().state(1), (ParameterState{1, 1}));
  stores.apply({.stepped = {0, 1}});
  EXPECT_EQ(stores.first().state(0), (ParameterState{3, 2}));
  EXPECT_EQ(stores.first().version(), 4);
  EXPECT_THAT(stores.read(0), ElementsAre(5, 6));
  EXPECT_THAT(stores.read(1, {7}), ElementsAre(-3));

  Store& store = stores.first();
  EXPECT_THAT([&] { store.add(dynamic_table(2)); }, FailsWith("two parameters", "users"));
  store.clear(1);
  EXPECT_EQ(store.row_count(1), 0);
  EXPECT_EQ(store.state(1), ParameterState{});
  store.remove_last();
  EXPECT_EQ(store.add(dynamic_table(2)), 1);
}

TEST(Store, EveryBufferCanBeReadAndSet) {
  for (const auto kind :
       {ParameterKind::kDense, ParameterKind::kStaticTable, ParameterKind::kDynamicTable}) {
    const ParameterConfig config{"w", kind, {2, 2}, kMomentum, {}, 0, {}, false};
    const Keys keys = config.is_table() ? Keys{1, 0} : Keys{};
    const int momentum = find_buffer(config, "momentum");
    Stores stores(3, {config});
    EXPECT_THAT(stores.read(0, keys, kGradientBuffer), Each(0));
    stores.apply({.gradients = {slice_of(0, keys, {1, 2, 3, 4}), slice_of(0, keys, {3, 2, 3, 4})},
                  .scale = 0.5,
                  .keep_gradients = true});
    EXPECT_THAT(stores.read(0, keys, kGradientBuffer), ElementsAre(2, 2, 3, 4));
    EXPECT_THAT(stores.read(0, keys, momentum), ElementsAre(2, 2, 3, 4));

    stores.apply({.assignments = {slice_of(0, keys, {2, 4, 6, 8}, momentum),
                                  slice_of(0, keys, {9, 9, 9, 9}, kGradientBuffer),
                                  slice_of(0, keys, {10, 10, 10, 10})}});
    EXPECT_THAT(stores.read(0, keys, kGradientBuffer), Each(9));
    EXPECT_THAT(stores.read(0, keys, kValueBuffer, ReadMode::kReadOnly, true),
                ElementsAre(-2, -2, -3, -4));
    stores.apply({.gradients = {slice_of(0, keys, {1, 1, 1, 1})}, .rates = {{0, 2.0}}});
    EXPECT_THAT(stores.read(0, keys), ElementsAre(6, 4, 2, 0));
  }
}

TEST(Store, AFrameThatWasReadNeverChanges) {
  Stores stores(1, {{"w", ParameterKind::kDense, {2}, kMomentum}});
  const Selection all;
  const net::Frame first = stores.first().read({&all, 1}, ReadMode::kTraining)[0];
  stores.fill(0, {1, 1});
  for (int step = 0; step < 3; ++step) stores.push(0, {}, {1, 1});
  EXPECT_THAT(first.as<float>(), ElementsAre(0, 0));
}

TEST(Store, PlainSgdHasAMomentumOfZeros) {
  const ParameterConfig config = dynamic_table(2);
  Stores stores(1, {config});
  stores.push(0, {5}, {1, 1});
  const int momentum = find_buffer(config, "momentum");
  EXPECT_THAT(stores.read(0, {5}, momentum), ElementsAre(0, 0));
  EXPECT_THAT([&] { stores.apply({.assignments = {slice_of(0, {5}, {1, 1}, momentum)}}); },
              FailsWith<NotFoundError>("users", "no momentum"));
  EXPECT_THAT([&] { find_buffer(config, "sum"); }, FailsWith<NotFoundError>("value, gradient"));
}

TEST(Store, RefusesWhatDoesNotFitAndChangesNothing) {
  Stores stores(1, {dynamic_table(2)});
  Store& store = stores.first();
  const Slice good = slice_of(0, {1}, {1, 1});
  const auto pushing = [&](const Slice& bad) {
    return [&store, &good, bad] { store.apply({.gradients = {good, bad}}); };
  };
  const auto bagged = [&](const Keys& offsets, const Floats& weights) {
    return Slice{{0, good.of.keys, kValueBuffer, frame_of(offsets), frame_of(weights)},
                 good.values};
  };
  EXPECT_THAT(pushing(slice_of(1, {1}, {1, 1})), FailsWith<NotFoundError>("no parameter 1"));
  EXPECT_THAT(pushing(slice_of(0, {1}, {1})), FailsWith<ShapeError>("1 values", "users"));
  EXPECT_THAT(pushing(slice_of(0, {1}, {1, 1}, 4)), FailsWith<NotFoundError>("buffer"));
  EXPECT_THAT(pushing(bagged({0, 2}, {})), FailsWith<ShapeError>("offsets"));
  EXPECT_THAT(pushing(bagged({0, 1}, {1, 1})), FailsWith<ShapeError>("2 weights"));
  EXPECT_THAT([&] { store.apply({.gradients = {good}, .scale = NAN}); }, FailsWith("scale"));
  EXPECT_THAT([&] { store.apply({.gradients = {good}, .assignments = {good}}); },
              FailsWith("both"));
  EXPECT_THAT([&] { store.apply({.assignments = {slice_of(0, {0}, {1, 1})}}); },
              FailsWith("padding"));
  EXPECT_EQ(store.version(), 0);
  EXPECT_EQ(store.row_count(0), 0);
}

TEST(Store, PoolsBagsWithoutThePaddingKey) {
  Stores stores(1,
                {{"t", ParameterKind::kStaticTable, {3, 2}, dynamic_table(2).optimizer, {}, 0, 0}});
  stores.fill(0, {100, 100, 1, 2, 10, 20});
  Selection bags{0, frame_of(Keys{1, 0, 2, 1, 1}), kValueBuffer, frame_of(Keys{0, 3, 3, 5})};
  const auto pooled = [&] { return stores.first().read({&bags, 1}, ReadMode::kTraining)[0]; };
  EXPECT_THAT(pooled().as<float>(), ElementsAre(11, 22, 0, 0, 2, 4));
  const net::Frame gradient = frame_of(Floats{1, 2, 50, 50, 3, 4});
  stores.first().apply({.gradients = {{bags, gradient}}});
  EXPECT_THAT(stores.read(0, {0, 1, 2}), ElementsAre(100, 100, -6, -8, 9, 18));

  bags.weights = frame_of(Floats{2, 7, 1, 1, -2});
  EXPECT_THAT(pooled().as<float>(), ElementsAre(-3, 2, 0, 0, 6, 8));
  stores.first().apply({.gradients = {{bags, gradient}}});
  EXPECT_THAT(stores.read(0, {0, 1, 2}), ElementsAre(100, 100, -5, -8, 8, 16));
}

TEST(Store, ManyBagsOnManyThreadsEqualTheirExpandedRows) {
  Keys keys;
  Keys offsets = {0};
  Floats by_bag;
  Floats by_key;
  for (int bag = 0; bag < 5000; ++bag) {
    by_bag.push_back(static_cast<float>(bag % 7));
    for (int i = 0; i < (bag == 9 ? 6000 : bag % 4); ++i) {
      keys.push_back(static_cast<int64_t>(random_bits(bag, i) % 900));
      by_key.push_back(by_bag.back());
    }
    offsets.push_back(std::ssize(keys));
  }
  Stores expanded(1, {dynamic_table(1)});
  Stores pooled(1, {dynamic_table(1)}, {.threads = 3});
  const Selection bags{0, frame_of(keys), kValueBuffer, frame_of(offsets)};
  expanded.push(0, keys, by_key);
  pooled.first().apply({.gradients = {{bags, frame_of(by_bag)}}});
  EXPECT_TRUE(pooled.shards() == expanded.shards());

  const Floats rows = expanded.read(0, keys);
  Floats sums(by_bag.size());
  for (size_t bag = 0; bag < sums.size(); ++bag) {
    for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) sums[bag] += rows[i];
  }
  EXPECT_THAT(pooled.first().read({&bags, 1}, ReadMode::kTraining)[0].as<float>(),
              ::testing::ElementsAreArray(sums));
}

TEST(Store, RunningStatisticsStayOutOfTheClip) {
  Stores stores(1, {dynamic_table(2), {"mean", ParameterKind::kDense, {1}, assign_optimizer()}});
  stores.apply({.gradients = {slice_of(0, {1}, {6, 8}), slice_of(1, {}, {100})},
                .scale = 0.5,
                .clip_norm = 1});
  EXPECT_THAT(stores.read(0, {1}), Pointwise(FloatNear(1e-6), {-0.6F, -0.8F}));
  EXPECT_THAT(stores.read(1), ElementsAre(50));
}

Floats train_case(const nlohmann::json& fixture, const nlohmann::json& run, ParameterKind kind,
                  int servers) {
  const int64_t width = fixture["width"];
  const Floats start = fixture["start"];
  const ParameterConfig config{
      "w", kind, {std::ssize(start) / width, width}, testing::config_of(run)};
  // The first tensor makes the second straddle two shards.
  Stores stores(servers, {{"before", ParameterKind::kDense, {1000}}, config});
  stores.fill(1, start);
  for (size_t step = 0; step < fixture["gradients"].size(); ++step) {
    Floats gradient = fixture["gradients"][step];
    const Keys keys = config.is_table() ? fixture["rows"][step].get<Keys>() : Keys();
    for (int64_t i = 0; i < std::ssize(keys); ++i) {
      std::memmove(&gradient[i * width], &gradient[keys[i] * width], width * sizeof(float));
    }
    if (config.is_table()) gradient.resize(keys.size() * width);
    const Slice slice = slice_of(1, keys, gradient);
    stores.apply({.gradients = {slice, slice}, .scale = 0.5, .clip_norm = run["clip_norm"]});
  }
  return stores.read(1, config.is_table() ? Keys{0, 1, 2, 3, 4} : Keys());
}

TEST(Store, RulesThatTakeNormsMatchTheirOraclesOnAnyNumberOfServers) {
  const auto fixture = nlohmann::json::parse(read_file(TORCH_STEPS));
  ASSERT_FALSE(fixture.at("norm_cases").empty());
  for (const auto& run : fixture["norm_cases"]) {
    for (const auto& [kind, expected] :
         {std::pair(ParameterKind::kDense, "dense"), {ParameterKind::kStaticTable, "lazy"}}) {
      SCOPED_TRACE(run["name"].dump() + run["options"].dump() + expected);
      const Floats alone = train_case(fixture, run, kind, 1);
      EXPECT_THAT(alone, Pointwise(FloatNear(1e-5), run[expected].get<Floats>()));
      EXPECT_EQ(train_case(fixture, run, kind, 3), alone);
    }
  }
}

TEST(Store, HalfRowsKeepUpdatesFarBelowTheirPrecision) {
  for (const char* storage : {"float16", "bfloat16"}) {
    // The second start is subnormal in float16.
    for (const float start : {1.0F, 0x1p-18F}) {
      ParameterConfig config = dynamic_table(1001, {{"storage", storage}});
      config.init = RowInit::constant(start);
      Stores stores(1, {config});
      for (int step = 0; step < 1024; ++step) stores.push(0, {1}, Floats(1001, start / 8192));
      double sum = 0;
      for (const float weight : stores.read(0, {1})) sum += weight;
      EXPECT_NEAR(sum / 1001 / start, 0.875, 0.005) << storage;
    }
  }
}

TEST(Store, HalfRowsStartAsTheyWereReadAndSaturate) {
  ParameterConfig config = dynamic_table(3, {{"storage", "float16"}}, make_optimizer("adagrad"));
  config.init = RowInit::normal(0, 1);
  EXPECT_EQ(record_bytes(config), 8 + 12);
  Stores stores(1, {config});
  const Floats fresh = stores.read(0, {1}, kValueBuffer, ReadMode::kTraining);
  stores.push(0, {1}, {0, 0, 0});
  EXPECT_EQ(stores.read(0, {1}), fresh);
  stores.apply({.assignments = {slice_of(0, {1}, {0.1F, 1e6, -2})}});
  EXPECT_THAT(stores.read(0, {1}), ElementsAre(0.0999755859375F, 65504, -2));
  stores.push(0, {1}, {1000, -1, 0});
  EXPECT_THAT(stores.read(0, {1}, find_buffer(config, "sum")), ElementsAre(1e6, 1, 0));
  EXPECT_EQ(stores.read(0, {1})[1], 65504);
}

TEST(ParameterConfig, NamesWhatIsWrongWithTableOptionsAndLod) {
  const auto making = [](const NamedTableOptions& options) {
    return [=] { validate(dynamic_table(4, options)); };
  };
  EXPECT_THAT(making({{"max_row", 5}}), FailsWith("'max_row'", "max_rows"));
  EXPECT_THAT(making({{"max_age", 0}}), FailsWith("'max_age'", "at least 1"));
  EXPECT_THAT(making({{"evict", "lru"}}), FailsWith("'evict'", "oldest"));
  EXPECT_THAT(making({{"evict", "oldest"}}), FailsWith("users", "max_rows"));
  EXPECT_THAT(making({{"max_bytes", 8}}), FailsWith("users", "one row"));
  ParameterConfig config = dynamic_table(4, {{"max_age", 3}});
  config.kind = ParameterKind::kStaticTable;
  EXPECT_THAT([&] { validate(config); }, FailsWith("'max_age'", "dynamic"));
  config = {.name = "w", .shape = {5, 2}, .lod = {{0, 1, 3}, {0, 2, 2, 5}}};
  validate(config);
  config.lod[0].back() = 2;
  EXPECT_THAT([&] { validate(config); }, FailsWith("level 0", "to 3"));
}

}  // namespace
}  // namespace shoal::ps
