#pragma once

#include <deque>
#include <map>
#include <vector>

#include "ps/store/store.h"

namespace shoal::ps {

using Floats = std::vector<float>;
using Keys = std::vector<int64_t>;

template <typename T>
net::Frame frame_of(const std::vector<T>& elements) {
  return net::Frame::copy_of<T>(elements);
}

inline Slice slice_of(int parameter, const Keys& keys, const Floats& values,
                      int buffer = kValueBuffer) {
  return {{parameter, frame_of(keys), buffer}, frame_of(values)};
}

ParameterConfig dynamic_table(int64_t width, const NamedTableOptions& options = {},
                              const OptimizerConfig& optimizer = make_optimizer("sgd",
                                                                                {{"lr", 1.0}}));

// Every shard of every parameter, by parameter and shard.
using Shards = std::map<std::pair<int, int>, ShardData>;

// Adds the shards that the snapshot holds.
void take_all(Snapshot& snapshot, Shards& shards);

// The stores of several servers, used as one: slices are of whole parameters, and have no bags.
class Stores {
 public:
  Stores(int servers, const std::vector<ParameterConfig>& parameters,
         const StoreOptions& options = {});

  std::deque<Store>& each() { return stores_; }
  Store& first() { return stores_[0]; }

  void fill(int parameter, const Floats& values);
  void apply(const Change& change);
  void push(int parameter, const Keys& keys, const Floats& values) {
    apply({.gradients = {slice_of(parameter, keys, values)}});
  }
  Floats read(int parameter, const Keys& keys = {}, int buffer = kValueBuffer,
              ReadMode mode = ReadMode::kReadOnly, bool previous = false);
  Keys keys(int parameter);
  Shards shards();
  void load(Store& states, const Shards& shards);

 private:
  // The places in `keys`, or in a dense tensor, that `server` holds.
  std::vector<size_t> share(int server, int parameter, std::span<const int64_t> keys);
  Slice share_of(int server, const Slice& slice);

  ShardMap owners_;
  std::deque<Store> stores_;
};

}  // namespace shoal::ps
