#include "ps/server/shard_files.h"

#include "ps/buffers.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/server_file.h"

namespace shoal::ps {

std::vector<Section> save_shards(Store& store, const Path& path) {
  Contents contents{store.version(), store.layout().parameters()};
  contents.states.assign(contents.parameters.size(), {store.version(), store.optimizer_steps()});
  write_server_file(path, contents, 0, [&](int id, const ShardVisitor& write) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (!store.holds(shard)) continue;
      const ShardView view = store.shard(id, shard);
      ShardData data{.keys = view.keys};
      for (int plane = 0; plane < plane_count(contents.parameters[id]); ++plane) {
        std::vector<float>& values = data.planes.emplace_back();
        for (const auto& piece : view.pieces) {
          const std::span<float> part = view.plane(piece, plane);
          values.insert(values.end(), part.begin(), part.end());
        }
      }
      write(shard, data);
    }
  });
  return {};
}

void load_shards(Store& store, const Path& checkpoint) {
  const Checkpoint saved(checkpoint);
  const Layout& layout = store.layout();
  saved.require_match(layout);
  ShardSet held;
  for (int shard = 0; shard < kShardCount; ++shard) held[shard] = store.holds(shard);
  int64_t optimizer_steps = 0;
  for (int id = 0; id < layout.size(); ++id) {
    optimizer_steps = std::max(optimizer_steps, saved.manifest().states[id].optimizer_steps);
    saved.read_shards(layout.config(id).name, layout.placement(id), held, /*with_slots=*/true,
                      [&](int shard, const ShardData& data) {
                        if (!data.keys.empty()) store.add_keys(id, data.keys);
                        const ShardView view = store.shard(id, shard);
                        for (size_t plane = 0; plane < data.planes.size(); ++plane) {
                          const float* next = data.planes[plane].data();
                          for (const auto& piece : view.pieces) {
                            std::copy_n(next, piece.size, view.plane(piece, plane).data());
                            next += piece.size;
                          }
                        }
                      });
  }
  store.resume_at(saved.manifest().version, optimizer_steps);
}

}  // namespace shoal::ps
