#include <hwy/targets.h>

#include <cmath>
#include <limits>

#include "common/file.h"
#include "common/optimizer/update_rule.h"
#include "tests/common/optimizer/fixture.h"
#include "tests/support/matchers.h"

namespace shoal {
namespace {

using nlohmann::json;
using testing::config_of;
using testing::FailsWith;
using ::testing::FloatNear;
using ::testing::Pointwise;
using Floats = std::vector<float>;

void append_fresh_slots(const OptimizerConfig& config, size_t width, Floats& out) {
  for (size_t slot = 0; slot < slot_names(config).size(); ++slot) {
    out.insert(out.end(), width, initial_slot_value(config, slot));
  }
}

class OnEveryTarget : public ::testing::TestWithParam<int64_t> {
 protected:
  OnEveryTarget() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~OnEveryTarget() override { hwy::SetSupportedTargetsForTest(0); }

  // Updates `chunk` elements at a time, with each gradient given as two halves.
  Floats train_dense(const OptimizerConfig& config, size_t chunk) const {
    Floats values = start_;
    Floats slots;
    append_fresh_slots(config, values.size(), slots);
    for (size_t step = 0; step < gradients_.size(); ++step) {
      Floats half = gradients_[step];
      for (float& value : half) value /= 2;
      const std::vector<const float*> slices = {half.data(), half.data()};
      Floats next(values.size());
      for (size_t i = 0; i < values.size(); i += chunk) {
        UpdateRule(config, step + 1)
            .apply({slices, values.data(), next.data(), slots.data(), values.size()}, i,
                   std::min(values.size(), i + chunk));
      }
      values = next;
    }
    return values;
  }

  // Treats each of the fixture's rows as several records of `width`.
  Floats train_lazily(const OptimizerConfig& config, size_t width) const {
    const size_t records_per_row = fixture_["width"].get<size_t>() / width;
    std::vector<Floats> table;
    for (size_t i = 0; i < start_.size(); i += width) {
      append_fresh_slots(config, width, table.emplace_back(&start_[i], &start_[i] + width));
    }
    for (size_t step = 0; step < gradients_.size(); ++step) {
      std::vector<float*> records;
      std::vector<const float*> gradients;
      Floats before;
      for (const size_t row : fixture_["rows"][step]) {
        for (size_t i = row * records_per_row; i < (row + 1) * records_per_row; ++i) {
          records.push_back(table[i].data());
          gradients.push_back(&gradients_[step][i * width]);
          before.insert(before.end(), table[i].begin(), table[i].begin() + width);
        }
      }
      Floats old_values(before.size());
      UpdateRule(config, step + 1).apply({width, records, gradients.data(), old_values.data()});
      EXPECT_EQ(old_values, before);
    }
    Floats values;
    for (const Floats& row : table) values.insert(values.end(), row.begin(), row.begin() + width);
    return values;
  }

  const json fixture_ = json::parse(read_file(TORCH_STEPS));
  const Floats start_ = fixture_["start"];
  const std::vector<Floats> gradients_ = fixture_["gradients"];
};

TEST_P(OnEveryTarget, DenseMatchesPyTorchWhereverItIsCut) {
  for (const json& run : fixture_["cases"]) {
    SCOPED_TRACE(run["name"].dump() + run["options"].dump());
    const Floats whole = train_dense(config_of(run), start_.size());
    EXPECT_THAT(whole, Pointwise(FloatNear(1e-5), run["dense"].get<Floats>()));
    for (const size_t chunk : {1, 3, 8, 17, 33}) {
      EXPECT_EQ(train_dense(config_of(run), chunk), whole) << chunk;
    }
  }
}

TEST_P(OnEveryTarget, LazyRowsMatchPyTorchAtAnyWidth) {
  for (const json& run : fixture_["cases"]) {
    SCOPED_TRACE(run["name"].dump() + run["options"].dump());
    const Floats wide = train_lazily(config_of(run), fixture_["width"]);
    EXPECT_THAT(wide, Pointwise(FloatNear(1e-5), run["lazy"].get<Floats>()));
    EXPECT_EQ(train_lazily(config_of(run), 1), wide);
  }
}

TEST_P(OnEveryTarget, AssignKeepsTheSumOfTheLastPushes) {
  EXPECT_EQ(train_dense(assign_optimizer(), 7), gradients_.back());
}

TEST_P(OnEveryTarget, FindsANonFiniteValueAtAnyPlace) {
  for (size_t size = 0; size < 40; ++size) {
    Floats values(size, -std::numeric_limits<float>::max());
    EXPECT_TRUE(all_finite(values));
    for (float& value : values) {
      for (const float bad : {NAN, INFINITY, -INFINITY}) {
        value = bad;
        EXPECT_FALSE(all_finite(values));
      }
      value = 1e-42F;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Simd, OnEveryTarget,
                         ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

TEST(MakeOptimizer, NamesWhatIsWrong) {
  const auto making = [](const char* name, const OptimizerOptions& options) {
    return [=] { make_optimizer(name, options); };
  };
  EXPECT_THAT(making("assign", {}), FailsWith("'assign'", "adamw"));
  EXPECT_THAT(making("adam", {{"momentum", 0.9}}), FailsWith("'momentum'", "betas"));
  EXPECT_THAT(making("sgd", {{"lr", -1.0}}), FailsWith("'lr'", "-1"));
  EXPECT_THAT(making("sgd", {{"lr", std::nan("")}}), FailsWith("'lr'", "finite"));
  EXPECT_THAT(making("sgd", {{"lr", true}}), FailsWith("'lr'", "a number"));
  EXPECT_THAT(making("sgd", {{"nesterov", true}}), FailsWith("momentum"));
  EXPECT_THAT(making("adam", {{"betas", std::vector{0.9}}}), FailsWith("two numbers"));
  EXPECT_THAT(making("adamw", {{"betas", std::vector{0.9, 1.0}}}), FailsWith("[0, 1)"));
}

}  // namespace
}  // namespace shoal
