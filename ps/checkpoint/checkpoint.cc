#include "ps/checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include "common/error.h"

namespace shoal::ps {
namespace {

// A dense tensor or static table, put back in order from its shards.
class NumberedRows final : public TensorSource {
 public:
  NumberedRows(Shape shape, const Placement& placement, std::vector<StoredShard> shards)
      : TensorSource(DType::kFloat32, std::move(shape)),
        placement_(placement),
        shards_(std::move(shards)) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    // The placement's rows are the elements of a dense tensor.
    const int64_t unit = placement_.width() * sizeof(float);
    const int64_t begin = first_row * row_bytes() / unit;
    const RowRange range{begin, begin + std::ssize(out) / unit};
    std::vector<std::byte> buffer;
    for (int shard = 0; shard < kShardCount; ++shard) {
      const int64_t skipped = placement_.rows_before(shard, range.begin);
      buffer.resize((placement_.rows_before(shard, range.end) - skipped) * unit);
      if (buffer.empty()) continue;
      shards_[shard].file->read_at(shards_[shard].values_offset + skipped * unit, buffer);
      const std::byte* next = buffer.data();
      placement_.for_each_run(shard, range, [&](RowRange run) {
        std::copy_n(next, run.size() * unit, &out[(run.begin - range.begin) * unit]);
        next += run.size() * unit;
      });
    }
  }

 private:
  Placement placement_;
  std::vector<StoredShard> shards_;
};

// The keys or the weights of a dynamic table, shard after shard.
class JoinedShards final : public TensorSource {
 public:
  JoinedShards(DType dtype, Shape shape, std::vector<StoredShard> shards,
               uint64_t StoredShard::* offset)
      : TensorSource(dtype, std::move(shape)), shards_(std::move(shards)), offset_(offset) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    for (const StoredShard& shard : shards_) {
      const int64_t skipped = std::min(first_row, shard.rows);
      first_row -= skipped;
      const size_t bytes = std::min<size_t>(out.size(), (shard.rows - skipped) * row_bytes());
      if (bytes == 0) continue;
      shard.file->read_at(shard.*offset_ + skipped * row_bytes(), out.first(bytes));
      out = out.subspan(bytes);
    }
  }

 private:
  std::vector<StoredShard> shards_;
  uint64_t StoredShard::* offset_;
};

int64_t total_rows(const std::vector<StoredShard>& shards) {
  int64_t rows = 0;
  for (const StoredShard& shard : shards) rows += shard.rows;
  return rows;
}

// All that must agree between a saved parameter and one that continues from it.
std::string describe(const ParameterConfig& config) {
  const bool dynamic = config.kind == ParameterKind::kDynamicTable;
  return fmt::format("'{}' ({} {}, optimizer state [{}])", config.name,
                     dynamic             ? "dynamic table with rows of"
                     : config.is_table() ? "static table"
                                         : "dense",
                     to_string(std::span(config.shape).subspan(dynamic ? 1 : 0)),
                     fmt::join(slot_names(config.optimizer), ", "));
}

}  // namespace

Checkpoint::Checkpoint(const Path& folder)
    : folder_(folder),
      manifest_(read_manifest(folder)),
      layout_(manifest_.parameters),
      shards_(layout_.size(), std::vector<StoredShard>(kShardCount)) {
  for (int server = 0; server < std::ssize(manifest_.files); ++server) open_server_file(server);
  for (int id = 0; id < layout_.size(); ++id) {
    if (layout_.config(id).kind == ParameterKind::kDynamicTable) continue;
    const Placement& placement = layout_.placement(id);
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (shards_[id][shard].rows != placement.rows_before(shard, placement.rows())) {
        throw InputError("{} is damaged: shard {} of '{}' is incomplete",
                         manifest_path(folder).string(), shard, layout_.config(id).name);
      }
    }
  }
}

void Checkpoint::open_server_file(int server) {
  const auto file = std::make_shared<const File>(File::open(server_file_path(folder_, server)));
  const std::string name = file->path().string();
  const uint64_t size = file->size();
  FileHeader header{};
  file->read_at(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header != server_file_header(manifest_.version)) {
    throw InputError("{} is damaged or belongs to another checkpoint", name);
  }
  uint64_t offset = sizeof(header);
  for (const auto& [id, shard, rows] : manifest_.files[server]) {
    if (id < 0 || id >= layout_.size() || shard < 0 || shard >= kShardCount || rows < 0) {
      throw InputError("{} is damaged", manifest_path(folder_).string());
    }
    const ParameterConfig& config = layout_.config(id);
    const uint64_t key_bytes = config.kind == ParameterKind::kDynamicTable ? sizeof(int64_t) : 0;
    const uint64_t row_bytes = key_bytes + layout_.placement(id).width() * sizeof(float) *
                                               (1 + slot_names(config.optimizer).size());
    if (static_cast<uint64_t>(rows) > (size - offset) / row_bytes) {
      throw InputError("{} is truncated: it ends at byte {}, within '{}'", name, size, config.name);
    }
    shards_[id][shard] = {file, rows, offset, offset + rows * key_bytes};
    offset += rows * row_bytes;
  }
  if (offset != size) throw InputError("{} has {} bytes instead of {}", name, size, offset);
}

int Checkpoint::find(std::string_view name) const {
  const auto& parameters = layout_.parameters();
  const auto found = std::ranges::find(parameters, name, &ParameterConfig::name);
  if (found == parameters.end()) {
    throw InputError("checkpoint {} has no parameter '{}'", folder_.string(), name);
  }
  return static_cast<int>(found - parameters.begin());
}

TensorSourcePtr Checkpoint::values(std::string_view name) const {
  const int id = find(name);
  Shape shape = layout_.config(id).shape;
  if (layout_.config(id).kind != ParameterKind::kDynamicTable) {
    return std::make_shared<NumberedRows>(shape, layout_.placement(id), shards_[id]);
  }
  shape[0] = total_rows(shards_[id]);
  return std::make_shared<JoinedShards>(DType::kFloat32, shape, shards_[id],
                                        &StoredShard::values_offset);
}

TensorSourcePtr Checkpoint::keys(std::string_view name) const {
  const int id = find(name);
  if (layout_.config(id).kind != ParameterKind::kDynamicTable) {
    throw InputError("'{}' in checkpoint {} is not a dynamic table", name, folder_.string());
  }
  return std::make_shared<JoinedShards>(DType::kInt64, Shape{total_rows(shards_[id])}, shards_[id],
                                        &StoredShard::keys_offset);
}

void Checkpoint::require_match(const Layout& layout) const {
  const auto entry = [](const Layout& list, int id) {
    return id < list.size() ? describe(list.config(id)) : "nothing";
  };
  for (int id = 0; id < std::max(layout.size(), layout_.size()); ++id) {
    if (entry(layout_, id) != entry(layout, id)) {
      throw InputError("checkpoint {} holds {} where the job has {}", folder_.string(),
                       entry(layout_, id), entry(layout, id));
    }
  }
}

}  // namespace shoal::ps
