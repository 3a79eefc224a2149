#include <random>

#include "ps/coordinator/coordinator.h"
#include "tests/ps/cluster.h"
#include "tests/support/matchers.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;

template <typename T>
net::Frame frame(const std::vector<T>& elements) {
  return net::Frame::copy_of(std::span(elements));
}

std::string refusal(Role& role, const Message& request) {
  const Outbox out = role.receive(request);
  const Failure* failure = out.size() == 1 ? std::get_if<Failure>(&out[0].body) : nullptr;
  return failure != nullptr && out[0].peer == request.peer ? failure->text : "not refused";
}

// The lead of two servers, with one worker.
class BadRequest : public ::testing::Test {
 protected:
  BadRequest() {
    server_.receive({"coordinator", 0, Welcome{1, {"lead", "other"}, spread_shards(2)}});
    server_.receive({"worker", 1, Create{layout_.parameters()}});
  }

  std::string refusal_of(Body body, std::vector<net::Frame> data = {}) {
    return refusal(server_, {"worker", ++id_, std::move(body), std::move(data)});
  }
  Pull pull(std::vector<int> parameters, int64_t version = 0) const {
    return {0, version, ReadMode::kTraining, layout_.fingerprint(), std::move(parameters)};
  }

  // Even rows of the table are on this server, and so is all of the dense tensor.
  const Layout layout_{
      {{"t", ParameterKind::kStaticTable, {8, 2}}, {"w", ParameterKind::kDense, {3}}}};
  Server server_{{"coordinator", 0, "lead"}, {}};
  uint64_t id_ = 1;
};

TEST_F(BadRequest, IsRefusedAndChangesNothing) {
  const net::Frame none;
  const net::Frame two = frame(Floats{1, 2});
  const net::Frame three = frame(Floats{1, 2, 3});
  EXPECT_THAT(refusal_of(Push{}), HasSubstr("not been created"));
  EXPECT_THAT(refusal_of(Fill{0, {0, 9}}, {two}), HasSubstr("no rows 0 to 9"));
  EXPECT_THAT(refusal_of(Fill{0, {0, 8}}, {two}), HasSubstr("2 values for 't' instead of 8"));
  EXPECT_THAT(refusal_of(Fill{1, {0, 3}}), HasSubstr("0 data frames"));
  server_.receive({"worker", ++id_, Start{}});

  const Push table{.parameters = {0}};
  EXPECT_THAT(refusal_of(Push{.worker = 1}), HasSubstr("no worker 1"));
  EXPECT_THAT(refusal_of(Push{.epoch = 7}), HasSubstr("membership epoch 7"));
  EXPECT_THAT(refusal_of(Push{.step = 1}), HasSubstr("step 1 has not begun"));
  EXPECT_THAT(refusal_of(table, {two}), HasSubstr("1 data frames instead of 2"));
  EXPECT_THAT(refusal_of(table, {three, two}), HasSubstr("12 bytes"));
  EXPECT_THAT(refusal_of(table, {frame(Keys{8}), two}), HasSubstr("outside table 't'"));
  EXPECT_THAT(refusal_of(table, {frame(Keys{1}), two}), HasSubstr("another server"));
  EXPECT_THAT(refusal_of(table, {frame(Keys{2}), three}), HasSubstr("3 values"));
  EXPECT_THAT(refusal_of(Push{.parameters = {-1}}, {none, two}), HasSubstr("no parameter -1"));
  EXPECT_THAT(refusal_of(Push{.parameters = {1, 1}}, {none, three, none, three}),
              HasSubstr("twice"));
  EXPECT_THAT(refusal_of(pull({1}), {frame(Keys{0})}), HasSubstr("takes no keys"));
  EXPECT_THAT(refusal_of(pull({0})), HasSubstr("0 data frames"));
  EXPECT_THAT(refusal_of(pull({}, -1)), HasSubstr("version -1"));
  EXPECT_THAT(refusal_of(Vote{1, 0, Fault{0, 7}}), HasSubstr("no parameter 7"));
  EXPECT_THAT(refusal_of(Decision{}), HasSubstr("not from the lead"));
  EXPECT_THAT(refusal_of(Shutdown{}), HasSubstr("not from the coordinator"));
  EXPECT_THAT(refusal_of(Create{}), HasSubstr("already"));
  EXPECT_THAT(refusal_of(Save{5, "unused"}), HasSubstr("version 5"));
  EXPECT_THAT(refusal_of(Join{}), HasSubstr("this is a server"));

  server_.receive({"worker", 0, Push{.parameters = {1}}, {none, frame(Floats{0, 1000, -2000})}});
  server_.receive({"other", 0, Vote{1, 0}});
  const Outbox out = server_.receive({"worker", ++id_, pull({1}, 1), {none}});
  EXPECT_THAT(out.at(0).data.at(0).as<float>(), ElementsAre(0, -1, 2));
}

TEST_F(BadRequest, DamagedHeadersNeverBringTheServerDown) {
  server_.receive({"worker", ++id_, Start{}});
  const std::vector<net::Envelope> valid = {
      encode({"worker", 0, Push{.parameters = {0}}, {frame(Keys{2}), frame(Floats{1, 2})}}),
      encode({"worker", 9, pull({0, 1}), {frame(Keys{2, 4}), {}}}),
      encode({"other", 0, Vote{1, 0}})};
  std::mt19937 random(1);
  int undecodable = 0;
  for (int round = 0; round < 6000; ++round) {
    net::Envelope envelope = valid[round % valid.size()];
    std::vector<uint8_t> header(envelope.frames[0].as<uint8_t>().begin(),
                                envelope.frames[0].as<uint8_t>().end());
    header[random() % header.size()] = random();
    if (round % 7 == 0) header.resize(random() % header.size());
    envelope.frames[0] = frame(header);
    std::optional<Message> message;
    try {
      message = decode(envelope);
    } catch (const PeerError&) {
      ++undecodable;
      continue;
    }
    ASSERT_NO_THROW(server_.receive(*message));
  }
  EXPECT_GT(undecodable, 1000);
  EXPECT_FALSE(server_.finished());
}

TEST(Coordinator, RefusesWrongRanksAndNamesThoseWhoNeverCame) {
  Coordinator coordinator(2, 2, std::chrono::seconds(5));
  coordinator.start({});
  coordinator.receive({"a", 1, Join{.rank = 0}});
  coordinator.receive({"b", 0, Join{true, 1, "b"}});
  EXPECT_THAT(refusal(coordinator, {"c", 1, Join{.rank = 0}}), HasSubstr("already joined"));
  EXPECT_THAT(refusal(coordinator, {"c", 1, Join{true, 2, "c"}}), HasSubstr("no server 2"));
  EXPECT_THAT(refusal(coordinator, {"c", 1, Leave{0}}), HasSubstr("has not joined"));
  EXPECT_THAT(refusal(coordinator, {"a", 2, Gather{0, 0}}), HasSubstr("0 data frames"));
  EXPECT_THAT(refusal(coordinator, {"a", 2, Pull{}}), HasSubstr("this is the coordinator"));
  EXPECT_THAT([&] { coordinator.check_deadline(net::Time(std::chrono::seconds(5))); },
              FailsWith<TimeoutError>("5 s for server 0, worker 1 to join"));
}

}  // namespace
}  // namespace shoal::ps
