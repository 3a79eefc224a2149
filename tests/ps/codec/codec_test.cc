#include "ps/codec/codec.h"

#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <set>

#include "ps/codec/error_feedback.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using Kind = Compression::Kind;
using Floats = std::vector<float>;
using ::testing::ElementsAre;
using testing::FailsWith;

constexpr std::array kKinds = {Kind::kNone, Kind::kFloat16, Kind::kBfloat16, Kind::kTopK};

Floats through(Kind kind, const Floats& values) {
  Floats decoded(values.size(), -1);
  decode_values(encode_values(kind, values), decoded);
  return decoded;
}

Floats copy(std::span<const float> values) { return {values.begin(), values.end()}; }

TEST(Codec, HalvesKeepTheirPrecisionAtAnyScale) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> unit(0.001, 1);
  for (const float scale : {1e-30F, 1e-9F, 1.0F, -1e6F, std::numeric_limits<float>::max()}) {
    Floats values(2500, scale);
    for (float& value : std::span(values).subspan(1)) value *= unit(random);
    for (const auto& [kind, digits] : {std::pair(Kind::kFloat16, 11), {Kind::kBfloat16, 8}}) {
      EXPECT_LT(encode_values(kind, values).size(), 2.02 * values.size());
      const Floats decoded = through(kind, values);
      for (size_t i = 0; i < values.size(); ++i) {
        ASSERT_NEAR(decoded[i], values[i], std::ldexp(std::abs(values[i]), -digits));
      }
    }
  }
  EXPECT_THAT(through(Kind::kFloat16, {30000, 0, -0.5}), ElementsAre(30000, 0, -0.5));
}

TEST(Codec, WhatIsNotFiniteStaysSo) {
  for (const Kind kind : kKinds) {
    const Floats decoded = through(kind, {0, 0, 0, 0, 2, -INFINITY, NAN});
    EXPECT_EQ(decoded[4], 2);
    EXPECT_EQ(decoded[5], -INFINITY);
    EXPECT_TRUE(std::isnan(decoded[6]));
    EXPECT_TRUE(through(kind, {}).empty());
  }
}

TEST(Codec, TopKCostsEightBytesAValueAndNeverMoreThanFloats) {
  Floats values(1000);
  values[3] = values[999] = 0.1F;
  EXPECT_EQ(through(Kind::kTopK, values), values);
  EXPECT_EQ(encode_values(Kind::kTopK, values).size(), 16 + 2 * 8);
  values.assign(1000, 0.1F);
  EXPECT_EQ(through(Kind::kTopK, values), values);
  EXPECT_EQ(encode_values(Kind::kTopK, values).size(), 16 + 4000);
}

TEST(Codec, RefusesDamagedFrames) {
  Floats values = {0, 0, 0, 1};
  for (const Kind kind : kKinds) {
    const net::Frame frame = encode_values(kind, values);
    EXPECT_THROW(decode_values(frame, std::span(values).first(3)), PeerError);
    EXPECT_THROW(decode_values(frame.slice(0, frame.size() - 1), values), PeerError);
    EXPECT_THROW(decode_values(frame.slice(0, 9), values), PeerError);
  }
  const auto words = [](const std::vector<uint32_t>& all) {
    return net::Frame::copy_of<uint32_t>(all);
  };
  EXPECT_THROW(decode_values(words({9, 0, 4, 0}), values), PeerError);
  EXPECT_THAT([&] { decode_values(words({3, 0, 4, 0, 4, 0}), values); },
              FailsWith<PeerError>("element 4 of 4"));
}

TEST(Compression, IsMadeFromItsName) {
  EXPECT_EQ(make_compression("bf16").kind, Kind::kBfloat16);
  EXPECT_EQ(make_compression("topk", 0.5), (Compression{Kind::kTopK, 0.5}));
  EXPECT_THAT([] { make_compression("zip"); }, FailsWith("'zip'", "fp16"));
  EXPECT_THAT([] { make_compression("fp16", 0.5); }, FailsWith("no ratio"));
  for (const double ratio : {0.0, 1.5, double{NAN}}) {
    EXPECT_THAT([&] { make_compression("topk", ratio); }, FailsWith("at most 1"));
  }
}

TEST(ErrorFeedback, WhatIsHeldBackGoesLater) {
  DenseErrorFeedback feedback(0.25);
  EXPECT_THAT(copy(feedback.select(Floats{1, -4, 3, 0})), ElementsAre(0, -4, 0, 0));
  EXPECT_THAT(copy(feedback.select(Floats{1, -4, 3, 0})), ElementsAre(0, 0, 6, 0));
  EXPECT_THAT(copy(feedback.select(Floats{INFINITY, 1, 1, 1})), ElementsAre(INFINITY, 1, 1, 1));
  EXPECT_THAT(copy(feedback.select(Floats{2, 0, 0, 0})), ElementsAre(4, 0, 0, 0));
  EXPECT_THAT(copy(feedback.select(Floats{0, 0, 0, 0})), ElementsAre(0, -4, 0, 0));
  EXPECT_THAT(copy(feedback.select(Floats{0, 0, 0, 0})), ElementsAre(0, 0, 0, 0));
}

TEST(ErrorFeedback, RowsAreChosenByNorm) {
  RowErrorFeedback feedback(0.3, 2);
  const std::vector<int64_t> keys = {7, -8, 9};
  const Floats rows = {3, 3, 0, -4, 1, 0};
  RowErrorFeedback::Rows sent = feedback.select(keys, rows);
  EXPECT_EQ(sent.keys[0], 7);
  EXPECT_THAT(copy(sent.values), ElementsAre(3, 3));
  sent = feedback.select(keys, rows);
  EXPECT_EQ(sent.keys[0], -8);
  EXPECT_THAT(copy(sent.values), ElementsAre(0, -8));
}

TEST(ErrorFeedback, AFullTableSendsItsOldestRowsAndLosesNone) {
  constexpr int kHeldRows = 50;
  RowErrorFeedback feedback(0.1, 1, kHeldRows * (sizeof(float) + 64));
  std::mt19937 random(2);
  std::map<int64_t, float> owed;
  const auto push = [&](RowErrorFeedback::Rows given) {
    for (size_t i = 0; i < given.keys.size(); ++i) owed[given.keys[i]] += given.values[i];
    const auto [keys, values] = feedback.select(given.keys, given.values);
    EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), keys.size());
    for (size_t i = 0; i < keys.size(); ++i) owed[keys[i]] -= values[i];
    std::erase_if(owed, [](const auto& entry) { return entry.second == 0; });
  };
  for (int step = 0; step < 200; ++step) {
    std::set<int64_t> drawn;
    while (std::ssize(drawn) <= step % 80) drawn.insert(random() % 300);
    Floats values(drawn.size());
    for (float& value : values) value = 1 + random() % 9;
    push({std::vector(drawn.begin(), drawn.end()), values});
    ASSERT_LE(owed.size(), kHeldRows);
  }
  // A key that comes alone is sent, with all that it is owed.
  for (int64_t key = 0; key < 300; ++key) push({{&key, 1}, Floats{0}});
  EXPECT_TRUE(owed.empty());
}

}  // namespace
}  // namespace shoal::ps
