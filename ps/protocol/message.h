#pragma once

#include <compare>
#include <exception>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/net/channel.h"
#include "ps/layout.h"
#include "ps/step.h"

namespace shoal::ps {

// The messages of proto/wire.capnp as plain data. Any may arrive twice or out of order.

// The reply to a request that has no other. After Gather, it has a frame for each worker.
struct Done {};

// The reply to any request that failed.
struct Failure {
  enum class Kind : uint8_t { kRefused, kInput, kIo, kOther };
  Kind kind = Kind::kRefused;
  std::string text;
};

// ---- With the coordinator ----

struct Join {
  bool is_server = false;
  int rank = 0;
  std::string address;  // That a server listens on.
};

// Servers get it once all of them have joined, and workers once every server is Ready.
struct Welcome {
  int workers = 0;
  std::vector<std::string> servers;  // Addresses by rank.
  ShardMap owners{};
  uint64_t epoch = 0;  // Names this membership: these workers, servers and owners.
};

struct Ready {
  int server = 0;
};

// One frame: the worker's bytes.
struct Gather {
  int worker = 0;
  int64_t round = 0;
};

struct Leave {
  int worker = 0;
};

struct Shutdown {};

// ---- From worker 0 to every server ----

struct Create {
  std::vector<ParameterConfig> parameters;
  std::string checkpoint;  // The folder to load, if any.
};

// One frame: the initial values of those of `rows` that the server holds.
struct Fill {
  int parameter = 0;
  RowRange rows;
};

// The values are complete, so pulls may be answered.
struct Start {};

struct Save {
  int64_t version = 0;
  std::string path;
};

struct Saved {
  int64_t optimizer_steps = 0;
  std::vector<Section> sections;
};

// ---- A step ----

// A frame of keys for each parameter, empty for a dense one.
struct Pull {
  int worker = 0;
  int64_t version = 0;
  ReadMode mode = ReadMode::kTraining;
  uint64_t fingerprint = 0;  // Of the worker's Layout.
  std::vector<int> parameters;
};

// The reply to Pull, with a frame of values for each parameter.
struct Values {
  StepOutcome outcome;
};

// A frame of keys and a frame of gradients for each parameter. Only a failure is answered.
struct Push {
  int worker = 0;
  int64_t step = 0;
  SliceReport report;
  std::vector<int> parameters;
  uint64_t epoch = 0;  // Of the membership by which the batch was sliced and the rows routed.
};

// Where a non-finite value was seen. The least one is reported.
struct Fault {
  static constexpr int kLoss = std::numeric_limits<int>::max();

  int worker = 0;
  int parameter = kLoss;

  auto operator<=>(const Fault&) const = default;
};

// To the lead server: this one has staged every slice.
struct Vote {
  int server = 0;
  int64_t step = 0;
  std::optional<Fault> fault;
};

// From the lead server: abort if there is a fault, otherwise commit.
struct Decision {
  int64_t step = 0;
  std::optional<Fault> fault;
};

// ---- From a worker whose wait has run out, to the servers or the coordinator ----

struct Probe {};

// The reply to Probe: the workers without whom the open step or gather cannot end.
struct Absent {
  std::vector<int> workers;
};

using Body =
    std::variant<Done, Failure, Join, Welcome, Ready, Gather, Leave, Shutdown, Create, Fill, Start,
                 Save, Saved, Pull, Values, Push, Vote, Decision, Probe, Absent>;

struct Message {
  std::string peer;
  // A client numbers its requests upwards from 1, and a reply repeats the number. Messages that
  // await no reply have 0.
  uint64_t id = 0;
  Body body;
  std::vector<net::Frame> data;
};

net::Envelope encode(Message message);
// Throws PeerError for bytes that are not a message of this protocol version.
Message decode(net::Envelope envelope);

// A Failure carries an exception's type and text to the peer that asked.
Failure to_failure(const std::exception& error);
[[noreturn]] void throw_failure(const Failure& failure, std::string_view sender);

}  // namespace shoal::ps
