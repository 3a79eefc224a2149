#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ps/store/parameter.h"
#include "ps/store/thread_pool.h"

namespace shoal::ps {

// Every parameter's shards on one server, at the latest version and the one before it. For one
// caller at a time.
class Store {
 public:
  // Throws Error when there is no memory for the parameters.
  Store(Layout layout, const ShardMap& owners, int server, int threads);

  const Layout& layout() const { return layout_; }
  bool holds(int shard) const { return owners_[shard] == server_; }
  int64_t version() const { return version_; }
  int64_t optimizer_steps() const { return optimizer_steps_; }

  // These three throw Error for an unknown parameter, keys that are not here, or a wrong size.
  void check(const Gradient& gradient) const;
  // `values` are those of `rows` that this server holds.
  void fill(int parameter, RowRange rows, std::span<const float> values);
  // A frame of values for each parameter and its frame of keys.
  std::vector<net::Frame> read(std::span<const int> parameters, std::span<const net::Frame> keys,
                               ReadMode mode, bool previous_version);

  // Each of these makes the next version. `gradients` have been checked, and are in slice order.
  void commit(std::span<const Gradient> gradients);
  void abort();

  // For checkpoints. `add_keys` is for a dynamic table, and comes before `shard`.
  ShardView shard(int parameter, int shard) { return parameters_[parameter]->shard(shard); }
  void add_keys(int parameter, std::span<const int64_t> keys);
  void resume_at(int64_t version, int64_t optimizer_steps);

 private:
  void check_keys(int parameter, std::span<const int64_t> keys) const;

  Layout layout_;
  ShardMap owners_;
  int server_;
  bool holds_all_;
  std::vector<std::unique_ptr<Parameter>> parameters_;
  std::vector<int64_t> changed_at_;  // By parameter: the version that its last update made.
  int64_t version_ = 0;
  int64_t optimizer_steps_ = 0;
  ThreadPool pool_;
};

}  // namespace shoal::ps
