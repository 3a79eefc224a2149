#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/file.h"
#include "ps/protocol/role.h"
#include "ps/server/run.h"
#include "ps/server/staged_step.h"
#include "ps/store/store.h"

namespace shoal::ps {

// A server's way to the disk; see shard_files.h.
struct ShardIo {
  std::function<std::vector<Section>(Store&, const Path& file)> save;
  std::function<void(Store&, const Path& checkpoint)> load;
};

// A server's protocol logic. It stages each step's pushes and votes; the lead, server 0, collects
// the votes and decides for all. docs/servers.md tells the whole story.
class Server final : public Role {
 public:
  // `options.listen_address` is the bound one, which peers are told.
  Server(ServerOptions options, ShardIo io) : options_(std::move(options)), io_(std::move(io)) {}

  Outbox start(net::Time now) override;
  Outbox receive(const Message& message) override;
  void check_deadline(net::Time now) const override;
  net::Time deadline() const override { return cluster_ ? net::kNever : welcome_deadline_; }
  bool finished() const override { return finished_; }

 private:
  void handle(const Message& message, const Welcome& welcome, Outbox& out);
  void handle(const Message& message, const Shutdown& shutdown, Outbox& out);
  void handle(const Message& message, const Create& create, Outbox& out);
  void handle(const Message& message, const Fill& fill, Outbox& out);
  void handle(const Message& message, const Start& start, Outbox& out);
  void handle(const Message& message, const Save& save, Outbox& out);
  void handle(const Message& message, const Pull& pull, Outbox& out);
  void handle(const Message& message, const Push& push, Outbox& out);
  void handle(const Message& message, const Vote& vote, Outbox& out);
  void handle(const Message& message, const Decision& decision, Outbox& out);
  void handle(const Message& message, const Probe& probe, Outbox& out);
  template <typename Other>
  void handle(const Message& message, const Other& other, Outbox& out);

  // These throw PeerError for a request that comes too early.
  const Welcome& cluster() const;
  Store& started_store();

  bool is_lead() const { return options_.rank == 0; }
  bool is_from_lead(const Message& message) const;
  bool is_repeated_order(const Message& message);
  bool is_open(int64_t step);
  void advance(Outbox& out);
  void end_step(const std::optional<Fault>& fault);
  Message answer_pull(const Message& message);

  ServerOptions options_;
  ShardIo io_;
  net::Time welcome_deadline_ = net::kNever;
  std::optional<Welcome> cluster_;
  std::optional<Store> store_;
  bool started_ = false;
  bool finished_ = false;
  uint64_t last_order_ = 0;  // The id of worker 0's latest Create or Save.

  StagedStep staged_;
  bool voted_ = false;
  std::map<int, Message> votes_;  // On the lead, by server.
  std::optional<Decision> decision_;
  // Of the steps that made the latest version and the one before it.
  StepOutcome outcome_;
  std::optional<StepOutcome> previous_outcome_;
  std::map<int, Message> parked_;  // Pulls that wait for their version, by worker.
};

}  // namespace shoal::ps
