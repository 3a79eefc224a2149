#include "ps/server/shard_files.h"

#include <fcntl.h>

#include "common/error.h"
#include "ps/checkpoint/checkpoint.h"

namespace shoal::ps {
namespace {

constexpr size_t kBufferFloats = size_t{256} << 10;

size_t plane_count(const ParameterConfig& config) {
  return 1 + slot_names(config.optimizer).size();
}

// Calls `visit` with runs of pieces that hold about a buffer's worth of floats, and their number.
template <typename Visit>
void for_each_batch(const ShardView& view, const Visit& visit) {
  for (std::span pieces = view.pieces; !pieces.empty();) {
    size_t count = 0;
    size_t floats = 0;
    while (count < pieces.size() && floats < kBufferFloats) floats += pieces[count++].size;
    visit(pieces.first(count), floats);
    pieces = pieces.subspan(count);
  }
}

// Joins small writes, and has the disk work while the next ones are gathered.
class ShardWriter {
 public:
  explicit ShardWriter(const Path& path) : file_(File::create(path)) {}

  template <typename T>
  void append(std::span<T> elements) {
    const auto bytes = std::as_bytes(elements);
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
    if (buffer_.size() >= kBufferFloats * sizeof(float)) flush();
  }

  void finish() {
    flush();
    file_.sync();
  }

 private:
  void flush() {
    file_.write(buffer_);
    // Only a hint: `sync` reports failures.
    ::sync_file_range(file_.descriptor(), written_, buffer_.size(), SYNC_FILE_RANGE_WRITE);
    written_ += buffer_.size();
    buffer_.clear();
  }

  File file_;
  std::vector<std::byte> buffer_;
  uint64_t written_ = 0;
};

// Returns the number of floats in a plane.
size_t write_shard(const ShardView& view, const ParameterConfig& config, ShardWriter& writer) {
  writer.append(std::span(view.keys));
  std::vector<float> buffer;
  size_t total = 0;
  for (size_t plane = 0; plane < plane_count(config); ++plane) {
    for_each_batch(view, [&](std::span<const ShardView::Piece> pieces, size_t floats) {
      buffer.resize(floats);
      float* next = buffer.data();
      for (const auto& piece : pieces) next = std::ranges::copy(view.plane(piece, plane), next).out;
      if (!all_finite(buffer)) {
        throw Error("no checkpoint was saved, because {}'{}' holds a non-finite value",
                    plane == 0 ? "" : "the optimizer state of ", config.name);
      }
      writer.append(std::span(buffer));
      if (plane == 0) total += floats;
    });
  }
  return total;
}

std::vector<int64_t> read_keys(const StoredShard& stored, const Placement& placement, int shard) {
  std::vector<int64_t> keys(stored.rows);
  stored.file->read_at(stored.keys_offset, std::as_writable_bytes(std::span(keys)));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] == 0 || placement.shard_of(keys[i]) != shard || (i > 0 && keys[i] <= keys[i - 1])) {
      throw InputError("{} is damaged: the key at byte {} is out of place",
                       stored.file->path().string(), stored.keys_offset + i * sizeof(int64_t));
    }
  }
  return keys;
}

void read_shard(const StoredShard& stored, const ShardView& view, size_t planes) {
  std::vector<float> buffer;
  uint64_t offset = stored.values_offset;
  for (size_t plane = 0; plane < planes; ++plane) {
    for_each_batch(view, [&](std::span<const ShardView::Piece> pieces, size_t floats) {
      buffer.resize(floats);
      stored.file->read_at(offset, std::as_writable_bytes(std::span(buffer)));
      offset += floats * sizeof(float);
      const float* next = buffer.data();
      for (const auto& piece : pieces) {
        std::copy_n(next, piece.size, view.plane(piece, plane).data());
        next += piece.size;
      }
    });
  }
}

}  // namespace

std::vector<Section> save_shards(Store& store, const Path& path) {
  ShardWriter writer(path);
  const FileHeader header = server_file_header(store.version());
  writer.append(std::span(&header, 1));
  std::vector<Section> sections;
  const Layout& layout = store.layout();
  for (int id = 0; id < layout.size(); ++id) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (!store.holds(shard)) continue;
      const int64_t floats = write_shard(store.shard(id, shard), layout.config(id), writer);
      if (floats > 0) sections.push_back({id, shard, floats / layout.placement(id).width()});
    }
  }
  writer.finish();
  return sections;
}

void load_shards(Store& store, const Path& checkpoint) {
  const Checkpoint saved(checkpoint);
  const Layout& layout = store.layout();
  saved.require_match(layout);
  for (int id = 0; id < layout.size(); ++id) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      const StoredShard& stored = saved.shards(id)[shard];
      if (!store.holds(shard) || stored.rows == 0) continue;
      if (layout.config(id).kind == ParameterKind::kDynamicTable) {
        store.add_keys(id, read_keys(stored, layout.placement(id), shard));
      }
      read_shard(stored, store.shard(id, shard), plane_count(layout.config(id)));
    }
  }
  store.resume_at(saved.manifest().version, saved.manifest().optimizer_steps);
}

}  // namespace shoal::ps
