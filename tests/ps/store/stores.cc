#include "tests/ps/store/stores.h"

namespace shoal::ps {
namespace {

template <typename T>
net::Frame gather(std::span<const T> all, const std::vector<size_t>& places, size_t width) {
  std::vector<T> picked;
  for (size_t i = 0; !all.empty() && i < places.size(); ++i) {
    const auto row = all.subspan(places[i] * width, width);
    picked.insert(picked.end(), row.begin(), row.end());
  }
  return frame_of(picked);
}

}  // namespace

ParameterConfig dynamic_table(int64_t width, const NamedTableOptions& options,
                              const OptimizerConfig& optimizer) {
  return {.name = "users",
          .kind = ParameterKind::kDynamicTable,
          .shape = {0, width},
          .optimizer = optimizer,
          .table = make_table_options(options)};
}

void take_all(Snapshot& snapshot, Shards& shards) {
  for (int id = 0; id < snapshot.layout().size(); ++id) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (snapshot.holds(shard)) shards[{id, shard}] = snapshot.take(id, shard);
    }
  }
}

Stores::Stores(int servers, const std::vector<ParameterConfig>& parameters,
               const StoreOptions& options)
    : owners_(spread_shards(servers)) {
  for (int server = 0; server < servers; ++server) {
    Store& store = stores_.emplace_back(owners_, server, options);
    for (const ParameterConfig& config : parameters) store.add(config);
  }
}

std::vector<size_t> Stores::share(int server, int parameter, std::span<const int64_t> keys) {
  const Placement& placement = first().layout().placement(parameter);
  const bool is_table = first().layout().config(parameter).is_table();
  std::vector<size_t> places;
  for (int64_t i = 0; i < (is_table ? std::ssize(keys) : placement.rows()); ++i) {
    if (owners_[placement.shard_of(is_table ? keys[i] : i)] == server) places.push_back(i);
  }
  return places;
}

Slice Stores::share_of(int server, const Slice& slice) {
  const Selection& of = slice.of;
  const auto places = share(server, of.parameter, of.keys.as<int64_t>());
  const size_t width = buffer_width(first().layout().config(of.parameter), of.buffer);
  return {{of.parameter, gather(of.keys.as<int64_t>(), places, 1), of.buffer},
          gather(slice.values.as<float>(), places, width)};
}

void Stores::fill(int parameter, const Floats& values) {
  Keys rows(first().layout().placement(parameter).rows());
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = i;
  for (int server = 0; server < std::ssize(stores_); ++server) {
    const Slice part = share_of(server, slice_of(parameter, rows, values));
    stores_[server].fill(parameter, {0, std::ssize(rows)}, part.values.as<float>());
  }
}

void Stores::apply(const Change& change) {
  for (int server = 0; server < std::ssize(stores_); ++server) {
    Change own = change;
    for (Slice& slice : own.gradients) slice = share_of(server, slice);
    for (Slice& slice : own.assignments) slice = share_of(server, slice);
    stores_[server].begin(own);
  }
  while (first().needs_tally()) {
    std::vector<net::Frame> tallies;
    tallies.reserve(stores_.size());
    for (Store& store : stores_) tallies.push_back(store.tally());
    for (Store& store : stores_) store.settle(tallies);
  }
  for (Store& store : stores_) store.commit();
}

Floats Stores::read(int parameter, const Keys& keys, int buffer, ReadMode mode, bool previous) {
  const ParameterConfig& config = first().layout().config(parameter);
  const size_t width = buffer_width(config, buffer);
  Floats all(config.is_table() ? keys.size() * width : element_count(config.shape));
  for (int server = 0; server < std::ssize(stores_); ++server) {
    const auto places = share(server, parameter, keys);
    const Selection selection{parameter, gather<int64_t>(keys, places, 1), buffer};
    const net::Frame frame = stores_[server].read({&selection, 1}, mode, previous).at(0);
    for (size_t i = 0; i < places.size(); ++i) {
      std::copy_n(&frame.as<float>()[i * width], width, &all[places[i] * width]);
    }
  }
  return all;
}

Keys Stores::keys(int parameter) {
  Keys all;
  for (int shard = 0; shard < kShardCount; ++shard) {
    const Keys some = stores_[owners_[shard]].keys(parameter, shard);
    all.insert(all.end(), some.begin(), some.end());
  }
  std::ranges::sort(all);
  return all;
}

Shards Stores::shards() {
  Shards shards;
  for (Store& store : stores_) {
    Snapshot snapshot = store.pin();
    take_all(snapshot, shards);
  }
  return shards;
}

void Stores::load(Store& states, const Shards& shards) {
  for (Store& store : stores_) {
    for (int id = 0; id < store.layout().size(); ++id) store.restore(id, states.state(id));
  }
  for (const auto& [place, data] : shards) {
    stores_[owners_[place.second]].load(place.first, place.second, data);
  }
}

}  // namespace shoal::ps
