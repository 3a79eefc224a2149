#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/file.h"
#include "common/tensor.h"
#include "ps/client/options.h"
#include "ps/errors.h"
#include "ps/status.h"

namespace shoal::net {
class Channel;
}

namespace shoal::ps {

// Workers that name the same group, with the same size and consistency, take steps together. Each
// set of parameters that they push counts its steps by itself.
struct Group {
  int workers = 1;
  std::string name{};
};

// A Read of any buffer, and what it found.
struct BufferRead {
  Read read;
  std::string buffer = "value";  // Or "gradient", or an optimizer slot. Only "value" can be pooled.
  // In: a version that the caller holds already. If it is the latest, nothing is sent or written.
  // Out: the version that was read.
  std::optional<int64_t> version{};
};

// New content for a buffer: all of a dense one, or the rows of `keys`. Of a repeated key, the last.
struct BufferWrite {
  int parameter = 0;
  std::string buffer = "value";
  std::span<const int64_t> keys;
  std::span<const float> values;
};

// Where a step has several pushes, the options are those of the lowest rank.
struct PushOptions {
  std::optional<double> clip_norm{};  // For the norm of the step's whole gradient.
  // In place of each config's `lr`, for this update: one for each gradient, or none.
  std::vector<double> learning_rates{};
  int64_t rows = 1;  // That count as dropped if the step has closed without this push.
};

struct PushResult {
  // The version that it made of each parameter. Empty in a group with a staleness of 0, where a
  // push returns before its step closes.
  std::vector<int64_t> versions;
  bool dropped = false;  // It came too late for its step.
};

struct SeenVersion {
  int parameter = 0;
  int64_t version = 0;
};

// A connection to a standing cluster, for one thread at a time. It may also read from a job.
//
// Every call is all or nothing across the servers, and sees one instant. Calls block, and no buffer
// is touched once they have returned or thrown. They throw the errors of ps/errors.h, InputError
// for other wrong arguments, IoError, TimeoutError and PeerError, and the client stays usable.
// After a timeout or an exception from `on_wait`, a change may or may not still take effect.
class StandingClient {
 public:
  // Waits until every server has joined. `rank` and `consistency` matter only in a group. Joining
  // under a rank that is taken shuts its holder out.
  explicit StandingClient(const ClientOptions& options, const std::optional<Group>& group = {});
  // The same over another transport.
  StandingClient(const ClientOptions& options, const std::optional<Group>& group,
                 std::unique_ptr<net::Channel> channel);
  // Does not leave.
  ~StandingClient();

  int servers() const;
  // Of a job, the membership epoch that it joined. Once that is over, calls throw PeerError.
  uint64_t epoch() const;
  Traffic traffic() const;

  // Makes version 0, or returns the parameter of that name if its config is equal. `initial` is the
  // whole tensor, and empty for a dynamic table.
  ParameterInfo create(const ParameterConfig& config, std::span<const float> initial);
  ParameterInfo lookup(std::string_view name);
  std::vector<ParameterInfo> list();

  // In a group, first waits for the steps that the consistency demands. "gradient" is the last one
  // applied (averaged and clipped) or assigned, and zeros before that and for rows that it lacks.
  // With `published`, it reads the values of that version of a job.
  void pull(std::span<BufferRead> reads, ReadMode mode = ReadMode::kTraining,
            int64_t published = -1);

  // One update of all the parameters. Outside a group, or with staleness, it is applied on return.
  // Otherwise the mean of the step's pushes is, when the step closes; if that fails, every worker's
  // next pull throws the reason. A non-finite push throws NonFiniteError and counts as a step.
  PushResult push(std::span<const Gradient> gradients, const PushOptions& options = {});

  // Makes one new version of each parameter named, and returns it for each write. A write of no
  // buffer, with an empty name, only makes the version.
  std::vector<int64_t> assign(std::span<const BufferWrite> writes);

  // Returns the latest versions once one of them is above the one seen, or nothing after
  // `patience`.
  std::optional<std::vector<int64_t>> wait_for_update(std::span<const SeenVersion> seen,
                                                      std::chrono::milliseconds patience);
  int64_t version(int parameter);

  // The next three are for a job's published versions. Only the latest can be read, and those that
  // some client holds.

  // Whether the latest is above `seen`, or comes to be within `patience`.
  bool wait_for_publication(int64_t seen, std::chrono::milliseconds patience);
  // Holds these and the latest, which it returns, in place of those held before. It must be called
  // again within half a minute.
  int64_t hold(std::vector<int64_t> versions);
  // The dense parameters that are not on the servers, as vectors.
  NamedTensors kept_by_workers(int64_t published);

  // Of a table, and in a group after the same wait as a pull. The keys rise.
  int64_t row_count(int parameter);
  std::vector<int64_t> keys(int parameter);

  // Writes every parameter as of one instant to `folder`/step-N/, and returns that path. N is one
  // more than the folder's highest. Other clients go on meanwhile. Every server must see it.
  Path save(const Path& folder);
  // Takes a step-N folder, or the latest in `folder`. Creates the parameters that are missing, and
  // gives a new version to those that exist. Throws ConflictError if one has another shape or
  // slots.
  void load(const Path& folder);

  ClusterStatus status();
  // Ends the coordinator and the servers.
  void stop_cluster();

  // The group no longer waits for this worker. No call may follow.
  void leave();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shoal::ps
