#pragma once

#include <compare>
#include <exception>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/net/channel.h"
#include "ps/checkpoint/save_order.h"
#include "ps/layout.h"
#include "ps/status.h"
#include "ps/step.h"

namespace shoal::ps {

// The messages of proto/wire.capnp as plain data. Any may arrive twice or out of order.

// The reply to a request that has no other. After Gather, it has a frame for each worker.
struct Done {};

// The reply to any request that failed.
struct Failure {
  enum class Kind : uint8_t {
    kRefused,
    kInput,
    kIo,
    kOther,
    kNotFound,
    kShape,
    kConflict,
    kTableFull,
    kNonFinite,
    kTimeout,
  };
  Kind kind = Kind::kRefused;
  std::string text;
};

// Never sent: it stands for the channel's notice that the connection to the peer has ended.
struct Disconnected {};

// ---- With the coordinator ----

struct Join {
  enum class As : uint8_t { kWorker, kServer, kClient };
  As as = As::kWorker;
  int rank = 0;
  std::string address;  // That a server listens on.
};

// A copy of one of `parts` parts of the shards, which gets the workers' pushes as a server does.
struct MirrorSeat {
  std::string address;
  int parts = 1;
  int part = 0;
};

// Servers get it once all of them have joined, and the others once every server is Ready.
struct Welcome {
  int workers = 0;                   // None in a standing cluster.
  std::vector<std::string> servers;  // Addresses by rank.
  ShardMap owners{};
  uint64_t epoch = 0;  // Names this membership: these workers, servers and owners.
  // A server's rank, or the receiver's `Message::client`, which for a worker is its rank plus 1.
  uint64_t number = 0;
  std::vector<MirrorSeat> mirrors{};

  bool is_worker(uint64_t client) const { return client <= static_cast<uint64_t>(workers); }
};

// From each server to the coordinator, and before that to the lead.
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

// From a client to the coordinator of a standing cluster, and from a coordinator to its servers.
struct Shutdown {};

// Between a job's processes and its coordinator. One frame, if any; see ps/membership/notices.h.
struct Notice {
  enum class Kind : uint8_t { kPulse, kView, kAskRoster, kAskJob };
  Kind kind = Kind::kPulse;
};

// ---- Long messages; see transfer.h. Both bear the id of the message that they are about ----

// Its frames are the next pieces of the message's frames, counting bytes across all of them.
struct Chunk {
  uint64_t position = 0;
};

// Chunks that start before this position may be sent.
struct Credit {
  uint64_t limit = 0;
};

// ---- From a client to every server, under one id. They run in the order that the lead sets ----

// One parameter's place in a request; see parts.h.
struct Part {
  static constexpr double kConfiguredRate = -1;

  int parameter = 0;
  int buffer = 0;
  uint8_t frames = 0;             // Bits for keys, offsets, weights and values. Empty ones are out.
  int64_t known_version = -1;     // Pull: send no values if this is the latest.
  double rate = kConfiguredRate;  // Push.
  uint64_t encoded_count = 0;     // Push: if not 0, the values are that many floats, compressed.
  bool keeps_values = false;      // Assign: only make a version.
};

// Adds parameters, with a frame of values for each or from a checkpoint or, in a job, to be filled.
// The lead answers Done, or Catalog if `first_id` is taken and the client must think again.
struct Create {
  int first_id = 0;
  std::vector<ParameterConfig> parameters;
  std::string checkpoint;  // The folder to load, into existing parameters too.
};

inline constexpr int64_t kNextStep = -1;  // By the lead's count for this worker.

struct Pull {
  enum class What : uint8_t { kValues, kRowCount, kKeys };

  std::vector<Part> parts;
  What what = What::kValues;
  ReadMode mode = ReadMode::kTraining;
  bool in_group = false;
  int64_t step = kNextStep;
  // In a lockstep job a step names a version, so each server answers by itself.
  bool exact = false;
  uint64_t fingerprint = 0;  // Of a worker's Layout.
  // If not negative, each server answers by itself from this published version.
  int64_t published = -1;
};

// Each server's reply to Pull, with a frame and a version for each part. Only the lead's has the
// outcome.
struct Values {
  std::vector<int64_t> versions;
  StepOutcome outcome;
};

// Every server's has the same parts. The lead answers Versions, but in a job only a failure.
struct Push {
  std::vector<Part> parts;
  bool in_group = false;
  int64_t step = kNextStep;
  SliceReport report;
  double clip_norm = 0;
  // As `NonFinite::tensor`. The client checks while it packs, and then sends no frames.
  std::optional<std::string> non_finite;
};

// The lead answers Versions.
struct Assign {
  std::vector<Part> parts;
};

// By part.
struct Versions {
  std::vector<int64_t> versions;
  bool dropped = false;
};

// Each server answers Done once it has pinned its snapshot.
struct Save {
  int64_t step = 0;  // That a job's slowest worker must have reached.
  SaveOrder order;
};

// From a job's worker: the present state becomes the latest published version. The lead's has a
// frame for each dense parameter that the workers keep. Each server answers Done.
struct Publish {
  int64_t version = 0;
  std::vector<std::string> kept;
};

// Keeps these published versions and the latest for the client, in place of those that it held.
// Each server answers Versions, with the latest.
struct Hold {
  std::vector<int64_t> versions;
};

struct Inspect {};

// Each server's reply to Inspect.
struct Report {
  // By parameter.
  std::vector<int64_t> rows;
  std::vector<int64_t> bytes;
  std::vector<int64_t> versions;
  int64_t staged_bytes = 0;
  int64_t peak_staged_bytes = 0;
  Traffic traffic;
  UpdateCounts counts;  // The lead's alone.
};

// ---- From a client to the lead server ----

// Answered when there is room on each server for this much of the client's next request.
struct Reserve {
  uint64_t bytes = 0;
};

struct GroupKey {
  std::string name;
  int workers = 1;
  Consistency consistency;

  auto operator<=>(const GroupKey&) const = default;
};

struct Enroll {
  GroupKey group;
  int rank = 0;
};

struct Retire {};

struct List {
  int first_id = 0;
};

struct Catalog {
  int first_id = 0;
  std::vector<ParameterConfig> parameters;  // From `first_id` on.
  std::vector<int64_t> versions;            // Of all.
};

// Answered with that version's Publish.
struct FetchKept {
  int64_t version = 0;
};

// Answered with Versions once one is above that given here, or when patience runs out.
struct Watch {
  // In place of a parameter: the latest published version, which starts as -1.
  static constexpr int kPublished = -1;

  std::vector<int> parameters;
  std::vector<int64_t> versions;
  uint32_t patience_ms = 0;
};

// ---- From a client to any server ----

// From worker 0, after Create. One frame: the initial values of those of `rows` held there.
struct Fill {
  int parameter = 0;
  RowRange rows;
};

// A job's values are complete, so pulls may be answered.
struct Start {};

struct PollSave {
  bool wait = false;
};

struct SaveState {
  bool done = false;
  std::optional<Failure> failure;
};

// From a client whose wait has run out. The coordinator answers it too.
struct Probe {};

// The reply to Probe: the workers without whom the open step or gather cannot end.
struct Absent {
  std::vector<int> workers;
};

// ---- Between the lead and the other servers ----

// Names a request on every server.
struct Ticket {
  uint64_t client = 0;
  uint64_t id = 0;

  auto operator<=>(const Ticket&) const = default;
};

// To the lead: this server has all of the request, and has checked it. Mirrors count on from the
// servers.
struct Held {
  int server = 0;
  Ticket ticket;
  std::optional<Failure> failure;
};

// From the lead: what to do next, with one request or with the pushes of a step. To a mirror it
// is a Decision, with a frame for each tally.
struct Order {
  enum class Action : uint8_t {
    kExecute,
    kSkip,     // End a step without applying it.
    kDiscard,  // Forget the request.
  };

  uint64_t sequence = 0;
  Action action = Action::kExecute;
  std::vector<Ticket> tickets;
  double scale = 1;  // Of the sum of the gradients.
};

// To the lead, with one frame; and from it, with every server's frame or the first failure.
struct Vote {
  int server = 0;
  uint64_t round = 0;  // Counts through all orders.
  std::optional<Failure> failure;
};

using Body =
    std::variant<Done, Failure, Disconnected, Join, Welcome, Ready, Gather, Leave, Shutdown, Chunk,
                 Credit, Create, Pull, Values, Push, Assign, Versions, Save, Inspect, Report,
                 Reserve, Enroll, Retire, List, Catalog, Watch, Fill, Start, PollSave, SaveState,
                 Probe, Absent, Held, Order, Vote, Publish, Hold, FetchKept, Notice>;

struct Message {
  std::string peer;
  // A client numbers its requests upwards from 1, and a reply repeats the number. Messages between
  // the roles have 0.
  uint64_t id = 0;
  Body body;
  std::vector<net::Frame> data{};
  // In a request to a server and in its reply, from the client's Welcome.
  uint64_t client = 0;
  uint64_t epoch = 0;
  // Of the frames, if they follow in chunks.
  std::vector<uint64_t> sizes{};

  Ticket ticket() const { return {client, id}; }
  // Whether the body is of any of these kinds.
  template <typename... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(body) || ...);
  }
};

using Outbox = std::vector<Message>;

inline Message reply(const Message& request, Body body, std::vector<net::Frame> data = {}) {
  return {request.peer,    request.id,     std::move(body),
          std::move(data), request.client, request.epoch};
}

// Raised when a change would make an older release misread a message.
inline constexpr uint32_t kProtocolVersion = 2;

net::Envelope encode(Message message);
// Throws PeerError for bytes that are not a message of this protocol version.
Message decode(net::Envelope envelope);

// A Failure carries an exception's type and text to the peer that asked.
Failure to_failure(const std::exception& error);
[[noreturn]] void throw_failure(const Failure& failure, std::string_view sender);

}  // namespace shoal::ps
