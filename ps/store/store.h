#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ps/step.h"
#include "ps/store/change.h"
#include "ps/store/memory_budget.h"
#include "ps/store/snapshot.h"
#include "ps/store/thread_pool.h"

namespace shoal::ps {

class Gate;
class Parameter;
class Update;

struct StoreOptions {
  int threads = 1;
  // If set, growth stops short of what this reports; see available_memory.h.
  std::function<int64_t()> available_memory;
  // If set, makes the frames that reads return, and the buffers of dense values.
  net::Allocator allocator;
};

// Every parameter's shards on one server, at the latest version and the one before it. For one
// caller at a time. A request that does not fit the parameters throws InputError, and one that
// there is no room for throws TableFullError; neither changes anything.
class Store {
 public:
  Store(const ShardMap& owners, int server, const StoreOptions& options);
  ~Store();

  const Layout& layout() const { return layout_; }
  bool holds(int shard) const { return held_[shard]; }
  // Counts the commits and the skips. Each parameter also has a version of its own.
  int64_t version() const { return version_; }
  // What clipping multiplied the gradients of the last commit by.
  double clip_factor() const { return clip_factor_; }
  const ParameterState& state(int parameter) const;
  // Of this server. A dense tensor has a row for each element.
  int64_t row_count(int parameter) const;
  int64_t bytes(int parameter) const;
  int64_t bytes() const;
  // The keys that a table has in a held shard, rising.
  std::vector<int64_t> keys(int parameter, int shard) const;

  // Returns the id. Dense tensors and static tables are then to be filled or loaded.
  int add(ParameterConfig config);
  // Takes back an `add` that another server refused.
  void remove_last();
  // Puts an empty parameter with the same config in the place of one, to be loaded.
  void clear(int parameter);
  // Sets initial values, and makes no version. `values` are those of `rows` that this server holds.
  // Filling a table's value also resets the rows' slots.
  void fill(int parameter, RowRange rows, std::span<const float> values, int buffer = kValueBuffer);

  // A frame of floats for each selection, which never changes afterwards. `previous_version` gives
  // values as they were before the last commit or skip.
  std::vector<net::Frame> read(std::span<const Selection> selections, ReadMode mode,
                               bool previous_version = false);

  // These need no particular version, so they can run when a request arrives.
  void check(const Selection& selection) const;
  void check_gradient(const Slice& gradient) const;
  void check_assignment(const Slice& assignment) const;
  // The floats that go with a selection that has been checked.
  size_t value_count(const Selection& selection) const;

  // A change goes: begin; while it needs a tally, every server's `tally` to every server's
  // `settle`; then commit or cancel. Until then the store is as it was and may be read and pinned,
  // but not otherwise changed. An exception from the first three cancels the change.
  //
  // Only `begin` can fail on one server alone. `needs_tally` and `settle` do the same on all. Plain
  // steps need no tally. Clipping and table limits need one, and eviction and LAMB at most one
  // more.
  void begin(Change change);
  bool needs_tally() const;
  net::Frame tally();
  void settle(std::span<const net::Frame> tallies);  // In any order.
  void commit();
  void cancel();
  // All of the above, for a store that holds every shard.
  void apply(Change change);
  // Makes a version of the store that equals the last one.
  void skip();

  // Pins the current version, in time that does not depend on the tables' sizes. With `since`, the
  // snapshot has only what changed after it, wherever the store can tell.
  Snapshot pin(const std::shared_ptr<const Baseline>& since = nullptr);
  std::shared_ptr<const Baseline> mark();

  // Pins the weights in the same way, to be read by key. Only values can be, and not in bags.
  Publication publish();
  net::Frame read(const Selection& selection, const Publication& publication) const;

  // For loading into a parameter just added or cleared: first its state, then its shards, a whole
  // one before its increments. Slots whose planes are missing start afresh, as do histories.
  void restore(int parameter, ParameterState state);
  void load(int parameter, int shard, const ShardData& data);
  void resume_at(int64_t version);

 private:
  Parameter& at(int parameter) const;
  void check_values(const Slice& slice) const;
  void check_shard(int shard) const;
  void require_memory(const ParameterConfig& config, int64_t wanted);
  void make_room(Update& update);
  std::shared_ptr<Parameter> make(const ParameterConfig& config, const Placement& placement);

  Layout layout_;
  ShardMap owners_;
  int server_;
  ShardSet held_;
  net::Allocator allocator_;
  std::shared_ptr<Gate> gate_;
  std::vector<std::shared_ptr<Parameter>> parameters_;
  std::vector<int64_t> changed_at_;  // By parameter: the store's version that last changed it.
  int64_t version_ = 0;
  double clip_factor_ = 1;
  std::unique_ptr<Update> update_;  // Between `begin` and its end.
  MemoryBudget budget_;
  ThreadPool pool_;
};

}  // namespace shoal::ps
