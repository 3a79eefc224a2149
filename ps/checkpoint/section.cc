#include "ps/checkpoint/section.h"

#include "common/half.h"
#include "common/optimizer/update_rule.h"
#include "ps/buffers.h"
#include "ps/errors.h"

namespace shoal::ps {
namespace {

static_assert(sizeof(KeyHistory) == 16 && sizeof(Candidate) == 24, "these are stored as they are");

std::optional<HalfFormat> stored_halves(RowStorage storage, int plane) {
  return plane == kValueBuffer ? half_format_of(storage) : std::nullopt;
}

bool lists_keys(ParameterKind kind, const SectionInfo& info) {
  return kind == ParameterKind::kDynamicTable || !info.whole;
}

}  // namespace

SectionInfo write_section(const ParameterConfig& config, int shard, const ShardData& data,
                          RegionWriter& out) {
  const uint64_t rows =
      data.planes.empty() ? 0 : data.planes[0].size() / buffer_width(config, kValueBuffer);
  const SectionInfo info{.shard = shard,
                         .planes = static_cast<int>(data.planes.size()),
                         .whole = data.whole || (!config.is_table() && rows > 0),
                         .has_histories = !data.histories.empty(),
                         .rows = rows,
                         .removed = data.removed.size(),
                         .candidates = data.candidates.size()};
  if (lists_keys(config.kind, info)) out.append(data.keys);
  for (int plane = 0; plane < info.planes; ++plane) {
    const std::vector<float>& values = data.planes[plane];
    if (!all_finite(values)) {
      throw NonFiniteError("no checkpoint was saved, because {}'{}' holds a non-finite value",
                           plane == kValueBuffer ? "" : "the optimizer state of ", config.name);
    }
    if (const auto format = stored_halves(config.table.storage, plane)) {
      std::vector<uint16_t> halves(values.size());
      to_half(*format, values, halves, HalfOverflow::kSaturate);
      out.append(halves);
    } else {
      out.append(values);
    }
  }
  out.append(data.histories);
  out.append(data.removed);
  out.append(data.candidates);
  return info;
}

StoredSection::StoredSection(std::shared_ptr<const Region> region, uint64_t position,
                             const ParameterConfig& config, const SectionInfo& info)
    : region_(std::move(region)),
      info_(info),
      kind_(config.kind),
      storage_(config.table.storage),
      end_(position) {
  if (info.shard < 0 || info.shard >= kShardCount || info.planes > plane_count(config) ||
      (info.rows > 0 && info.planes == 0)) {
    region_->fail("a section does not fit the parameter");
  }
  keys_ = add_column(lists_keys(kind_, info) ? info.rows : 0, 1, sizeof(int64_t));
  planes_.resize(info.planes);
  for (int plane = 0; plane < info.planes; ++plane) {
    planes_[plane] = add_column(info.rows, buffer_width(config, plane),
                                stored_halves(storage_, plane) ? sizeof(uint16_t) : sizeof(float));
  }
  histories_ = add_column(info.has_histories ? info.rows : 0, 1, sizeof(KeyHistory));
  removed_ = add_column(info.removed, 1, sizeof(int64_t));
  candidates_ = add_column(info.candidates, 1, sizeof(Candidate));
}

StoredSection::Column StoredSection::add_column(uint64_t rows, uint64_t width,
                                                uint64_t element_bytes) {
  if (rows > (region_->size - end_) / (width * element_bytes)) region_->fail("its data ends early");
  const Column column{end_, rows * width};
  end_ += column.count * element_bytes;
  return column;
}

template <typename T>
std::vector<T> StoredSection::read_column(const Column& column) const {
  std::vector<T> elements(column.count);
  region_->read(column.position, std::as_writable_bytes(std::span(elements)));
  return elements;
}

std::vector<int64_t> StoredSection::read_keys(const Column& column,
                                              const Placement& placement) const {
  std::vector<int64_t> keys = read_column<int64_t>(column);
  for (size_t i = 0; i < keys.size(); ++i) {
    const bool exists =
        kind_ == ParameterKind::kDynamicTable || (keys[i] >= 0 && keys[i] < placement.rows());
    if (!exists || placement.shard_of(keys[i]) != info_.shard ||
        (i > 0 && keys[i] <= keys[i - 1])) {
      region_->fail(fmt::format("key {} is out of place", keys[i]));
    }
  }
  return keys;
}

ShardData StoredSection::read(const Placement& placement, ShardParts parts) const {
  ShardData data{.whole = info_.whole,
                 .keys = read_keys(keys_, placement),
                 .removed = read_keys(removed_, placement)};
  data.planes.resize(std::min(parts.planes, info_.planes));
  for (int plane = 0; plane < std::ssize(data.planes); ++plane) {
    data.planes[plane].resize(planes_[plane].count);
    read_plane(plane, 0, data.planes[plane]);
  }
  if (parts.histories) {
    data.histories = read_column<KeyHistory>(histories_);
    data.candidates = read_column<Candidate>(candidates_);
  }
  return data;
}

void StoredSection::read_plane(int plane, int64_t first_row, std::span<float> out) const {
  if (out.empty()) return;
  if (plane >= info_.planes) region_->fail("some optimizer state is missing");
  const Column& column = planes_[plane];
  const uint64_t first = first_row * (column.count / info_.rows);
  if (const auto format = stored_halves(storage_, plane)) {
    from_half(*format,
              read_column<uint16_t>({column.position + first * sizeof(uint16_t), out.size()}), out);
  } else {
    region_->read(column.position + first * sizeof(float), std::as_writable_bytes(out));
  }
}

}  // namespace shoal::ps
