#include "ps/server/shard_files.h"

#include <atomic>

#include "ps/checkpoint/server_file.h"

namespace shoal::ps {
namespace {

uint64_t write_snapshot(Snapshot snapshot, const Path& file, uint64_t base) {
  Contents contents{snapshot.version(), snapshot.layout().parameters()};
  contents.states.resize(contents.parameters.size());
  for (int id = 0; id < snapshot.layout().size(); ++id) contents.states[id] = snapshot.state(id);
  return write_server_file(file, contents, base, [&](int id, const ShardVisitor& write) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (snapshot.holds(shard)) write(shard, snapshot.take(id, shard));
    }
  });
}

}  // namespace

struct ShardSaver::LastFile {
  std::shared_ptr<const Baseline> baseline;
  std::atomic<uint64_t> checksum = 0;  // Once it is written.
};

std::function<void()> ShardSaver::pin(Store& store, const SaveOrder& order) {
  const bool has_base =
      order.base != 0 && last_ && last_->baseline && last_->checksum == order.base;
  auto snapshot = std::make_shared<Snapshot>(store.pin(has_base ? last_->baseline : nullptr));
  last_ = std::make_shared<LastFile>(order.track_changes ? store.mark() : nullptr);
  return [snapshot, last = last_, file = order.file, base = has_base ? order.base : 0] {
    last->checksum = write_snapshot(std::move(*snapshot), file, base);
  };
}

void load_parameter(Store& store, int parameter, const Checkpoint& saved) {
  const ParameterConfig& config = store.layout().config(parameter);
  saved.require_match(config);
  ShardSet held;
  for (int shard = 0; shard < kShardCount; ++shard) held[shard] = store.holds(shard);
  store.restore(parameter, saved.manifest().states[saved.find(config.name)]);
  saved.read_shards(config.name, store.layout().placement(parameter), held, /*with_slots=*/true,
                    [&](int shard, const ShardData& data) { store.load(parameter, shard, data); });
}

}  // namespace shoal::ps
