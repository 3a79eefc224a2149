#include <random>

#include "ps/coordinator/coordinator.h"
#include "ps/protocol/parts.h"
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

// All that the role says, once it has done what the message lets it.
Outbox deliver(Role& role, const Message& message) {
  Outbox out = role.receive(message, {});
  while (role.deadline() <= net::Time()) std::ranges::move(role.tick({}), std::back_inserter(out));
  return out;
}

std::string refusal_in(const Outbox& out, const std::string& peer) {
  for (const Message& message : out) {
    if (message.peer == peer && message.is<Failure>()) return std::get<Failure>(message.body).text;
  }
  return "not refused";
}

std::string refusal(Role& role, const Message& request) {
  return refusal_in(deliver(role, request), request.peer);
}

template <typename Kind>
Message with_part(Kind body, int parameter, PartFrames frames) {
  Message message;
  append_part({parameter}, std::move(frames), body.parts, message.data);
  message.body = std::move(body);
  return message;
}

// The lead of a job's two servers, with one worker. The test plays the other server.
class BadRequest : public ::testing::Test {
 protected:
  BadRequest() {
    deliver(server_, {"other", 0, Ready{1}});
    deliver(server_, {"coordinator", 0, Welcome{1, {"lead", "other"}, spread_shards(2)}});
    request({.body = Enroll{}});
    request({.body = Create{0, layout_.parameters()}});
    deliver(server_, {"other", 0, Vote{1, 0}});
  }

  Message from_worker(Message message, uint64_t client = 1) {
    message.peer = "worker";
    message.id = ++id_;
    message.client = client;
    return message;
  }
  Outbox request(Message message, uint64_t client = 1) {
    Outbox out = deliver(server_, from_worker(std::move(message), client));
    std::ranges::move(deliver(server_, {"other", 0, Held{1, {client, id_}}}),
                      std::back_inserter(out));
    return out;
  }
  std::string refusal_of(Message message, uint64_t client = 1) {
    return refusal_in(request(std::move(message), client), "worker");
  }
  std::string refusal_of(Body body, std::vector<net::Frame> data = {}) {
    return refusal_of({"", 0, std::move(body), std::move(data)});
  }
  Pull pull(int64_t version = 0) const {
    return {.step = version, .exact = true, .fingerprint = layout_.fingerprint()};
  }

  // Even rows of the table are on this server, and so is all of the dense tensor.
  const Layout layout_{
      {{"t", ParameterKind::kStaticTable, {8, 2}}, {"w", ParameterKind::kDense, {3}}}};
  const Push push_{.in_group = true, .step = 0};
  Server server_{{"coordinator", 0, "lead"}};
  uint64_t id_ = 0;
};

TEST_F(BadRequest, IsRefusedAndChangesNothing) {
  const net::Frame two = frame(Floats{1, 2});
  const net::Frame three = frame(Floats{1, 2, 3});
  EXPECT_THAT(refusal_of(push_), HasSubstr("not been created"));
  EXPECT_THAT(refusal_of(Fill{0, {0, 9}}, {two}), HasSubstr("no rows 0 to 9"));
  EXPECT_THAT(refusal_of(Fill{0, {0, 8}}, {two}), HasSubstr("2 values for 't' instead of 8"));
  EXPECT_THAT(refusal_of(Fill{1, {0, 3}}), HasSubstr("0 data frames"));
  request({.body = Start{}});

  const auto rows = [&](const net::Frame& keys, const net::Frame& values) {
    return with_part(push_, 0, {.keys = keys, .values = values});
  };
  Message twice = with_part(push_, 1, {.values = three});
  append_part({1}, {.values = three}, std::get<Push>(twice.body).parts, twice.data);
  EXPECT_THAT(refusal_of(twice), HasSubstr("twice"));
  EXPECT_THAT(refusal_of({.body = push_}, 2), HasSubstr("only its workers"));
  EXPECT_THAT(refusal_of({.body = push_, .epoch = 7}), HasSubstr("membership epoch 7"));
  EXPECT_THAT(refusal_of(Push{.in_group = true, .step = 1}), HasSubstr("step 1 has not begun"));
  EXPECT_THAT(refusal_of(Push{.clip_norm = INFINITY}), HasSubstr("norm of inf"));
  EXPECT_THAT(refusal_of(push_, {two}), HasSubstr("1 data frames instead of 0"));
  EXPECT_THAT(refusal_of(rows(three, two)), HasSubstr("12 bytes"));
  EXPECT_THAT(refusal_of(rows(frame(Keys{8}), two)), HasSubstr("outside table 't'"));
  EXPECT_THAT(refusal_of(rows(frame(Keys{1}), two)), HasSubstr("another server"));
  EXPECT_THAT(refusal_of(rows(frame(Keys{2}), three)), HasSubstr("3 values"));
  EXPECT_THAT(refusal_of(with_part(push_, -1, {.values = two})), HasSubstr("no parameter -1"));
  EXPECT_THAT(refusal_of(with_part(pull(), 1, {frame(Keys{0})})), HasSubstr("takes no keys"));
  EXPECT_THAT(refusal_of(pull(-1)), HasSubstr("version -1"));
  EXPECT_THAT(refusal_of({.body = push_, .sizes = {uint64_t{1} << 50}}), HasSubstr("1 TiB"));
  EXPECT_THAT(refusal_of(Vote{1, 1}), HasSubstr("not from server 1"));
  EXPECT_THAT(refusal_of(Order{}), HasSubstr("not from server 0"));
  EXPECT_THAT(refusal_of(Save{5}), HasSubstr("version 5"));
  EXPECT_THAT(refusal_of(PollSave{}), HasSubstr("no save"));
  EXPECT_THAT(refusal_of(Shutdown{}), HasSubstr("this is a server"));
  EXPECT_THAT(refusal_of(Join{}), HasSubstr("this is a server"));

  request(with_part(push_, 1, {.values = frame(Floats{0, 1000, -2000})}));
  EXPECT_THAT(request(with_part(pull(1), 1, {})).at(0).data.at(0).as<float>(),
              ElementsAre(0, -1, 2));
}

TEST_F(BadRequest, DamagedHeadersNeverBringTheServerDown) {
  request({.body = Start{}});
  const std::vector<Message> valid = {
      with_part(push_, 0, {.keys = frame(Keys{2}), .values = frame(Floats{1, 2})}),
      with_part(pull(), 0, {frame(Keys{2, 4}), frame(Keys{0, 2})}),
      with_part(Pull{.fingerprint = layout_.fingerprint()}, 1, {}),
      {.body = Chunk{}, .data = {frame(Keys{2})}},
      {.body = Watch{{0}, {0}}}};
  std::mt19937 random(1);
  int undecodable = 0;
  for (int round = 0; round < 6000; ++round) {
    net::Envelope envelope = encode(from_worker(valid[round % valid.size()]));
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
    // A far higher id would make all later ones count as repeats.
    message->id = id_;
    ASSERT_NO_THROW(deliver(server_, *message));
    ASSERT_NO_THROW(deliver(server_, {"other", 0, Held{1, message->ticket()}}));
  }
  EXPECT_GT(undecodable, 1000);
  EXPECT_FALSE(server_.finished());
}

TEST(Coordinator, RefusesWrongRanksAndNamesThoseWhoNeverCame) {
  Coordinator coordinator(2, 2, std::chrono::seconds(5));
  coordinator.start({});
  deliver(coordinator, {"a", 1, Join{.rank = 0}});
  deliver(coordinator, {"b", 0, Join{Join::As::kServer, 1, "b"}});
  EXPECT_THAT(refusal(coordinator, {"c", 1, Join{.rank = 0}}), HasSubstr("already joined"));
  EXPECT_THAT(refusal(coordinator, {"c", 1, Join{Join::As::kServer, 2, "c"}}),
              HasSubstr("no server 2"));
  EXPECT_THAT(refusal(coordinator, {"c", 1, Leave{0}}), HasSubstr("has not joined"));
  EXPECT_THAT(refusal(coordinator, {"c", 1, Shutdown{}}), HasSubstr("this is a job"));
  EXPECT_THAT(refusal(coordinator, {"a", 2, Gather{0, 0}}), HasSubstr("0 data frames"));
  EXPECT_THAT(refusal(coordinator, {"a", 2, Pull{}}), HasSubstr("this is the coordinator"));
  EXPECT_THAT([&] { coordinator.tick(net::Time(std::chrono::seconds(5))); },
              FailsWith<TimeoutError>("5 s for server 0, worker 1 to join"));
}

}  // namespace
}  // namespace shoal::ps
