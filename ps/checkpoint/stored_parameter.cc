#include "ps/checkpoint/stored_parameter.h"

#include <mutex>

#include "ps/buffers.h"

namespace shoal::ps {
namespace {

using ParameterPtr = std::shared_ptr<const StoredParameter>;

void overwrite_rows(const StoredParameter& table, int shard, const ShardData& changes,
                    ShardData& data) {
  for (int plane = 0; plane < std::ssize(data.planes); ++plane) {
    const int64_t width = buffer_width(table.config(), plane);
    for (size_t i = 0; i < changes.keys.size(); ++i) {
      const int64_t row = table.placement().rows_before(shard, changes.keys[i]);
      std::copy_n(&changes.planes[plane][i * width], width, &data.planes[plane][row * width]);
    }
  }
}

// The keys are merged first, so that each row is copied once however many layers there are.
ShardData merge_layers(const ParameterConfig& config, std::vector<ShardData> layers, int planes) {
  struct Source {
    int64_t key;
    const ShardData* layer;
    size_t row;
  };
  std::vector<Source> sources;
  for (const ShardData& layer : layers) {
    std::vector<Source> written(layer.keys.size());
    for (size_t row = 0; row < written.size(); ++row) written[row] = {layer.keys[row], &layer, row};
    std::erase_if(sources, [&](const Source& it) {
      return std::ranges::binary_search(layer.removed, it.key);
    });
    std::vector<Source> merged;
    merged.reserve(sources.size() + written.size());
    // Of equal keys, a union takes the first range's.
    std::ranges::set_union(written, sources, std::back_inserter(merged), {}, &Source::key,
                           &Source::key);
    sources = std::move(merged);
  }
  ShardData data{.candidates = std::move(layers.back().candidates)};
  data.keys.reserve(sources.size());
  for (const Source& source : sources) {
    data.keys.push_back(source.key);
    if (!source.layer->histories.empty()) {
      data.histories.push_back(source.layer->histories[source.row]);
    }
  }
  data.planes.resize(planes);
  for (int plane = 0; plane < planes; ++plane) {
    const int64_t width = buffer_width(config, plane);
    data.planes[plane].resize(sources.size() * width);
    float* next = data.planes[plane].data();
    for (const Source& source : sources) {
      next = std::copy_n(&source.layer->planes[plane][source.row * width], width, next);
    }
  }
  return data;
}

// A plane of a dense tensor or static table, put back in order from its shards.
class NumberedRows final : public TensorSource {
 public:
  NumberedRows(Shape shape, ParameterPtr parameter, int plane)
      : TensorSource(DType::kFloat32, std::move(shape)),
        parameter_(std::move(parameter)),
        plane_(plane),
        width_(buffer_width(parameter_->config(), plane)) {
    for (int shard = 0; shard < kShardCount; ++shard) {
      for (const StoredSection& section : parameter_->sections(shard)) {
        if (section.info().whole) continue;
        increments_.push_back({&section, section.read(parameter_->placement(), {}).keys});
      }
    }
  }

  void read_rows(int64_t first_row, std::span<std::byte> bytes) const override {
    const std::span out(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
    // The placement's rows are the elements of a dense tensor.
    const Placement& placement = parameter_->placement();
    const int64_t begin = first_row * (row_bytes() / sizeof(float)) / width_;
    const RowRange range{begin, begin + std::ssize(out) / width_};
    std::vector<float> buffer;
    const float* next = nullptr;
    const auto fetch = [&](const StoredSection& section, int64_t first, int64_t last) {
      buffer.resize((last - first) * width_);
      section.read_plane(plane_, first, buffer);
      next = buffer.data();
    };
    const auto place = [&](RowRange run) {
      std::copy_n(next, run.size() * width_, &out[(run.begin - begin) * width_]);
      next += run.size() * width_;
    };
    for (int shard = 0; shard < kShardCount; ++shard) {
      if (parameter_->sections(shard).empty()) continue;
      fetch(parameter_->sections(shard)[0], placement.rows_before(shard, range.begin),
            placement.rows_before(shard, range.end));
      placement.for_each_run(shard, range, place);
    }
    for (const auto& [section, keys] : increments_) {
      const auto first = std::ranges::lower_bound(keys, range.begin);
      const auto last = std::ranges::lower_bound(keys, range.end);
      fetch(*section, first - keys.begin(), last - keys.begin());
      std::for_each(first, last, [&](int64_t key) { place({key, key + 1}); });
    }
  }

 private:
  struct Increment {
    const StoredSection* section;
    std::vector<int64_t> keys;
  };

  ParameterPtr parameter_;
  int plane_;
  int64_t width_;
  std::vector<Increment> increments_;
};

// The first row of each shard of a dynamic table, and the end of the last.
std::vector<int64_t> shard_starts(const StoredParameter& table) {
  std::vector<int64_t> starts(kShardCount + 1);
  for (int shard = 0; shard < kShardCount; ++shard) {
    const std::vector<StoredSection>& sections = table.sections(shard);
    starts[shard + 1] =
        starts[shard] +
        (sections.size() == 1 ? sections[0].info().rows : table.read_shard(shard, {}).keys.size());
  }
  return starts;
}

// A plane of a dynamic table, or its keys, shard after shard.
class JoinedShards final : public TensorSource {
 public:
  JoinedShards(Shape shape, ParameterPtr table, std::vector<int64_t> starts,
               std::optional<int> plane)
      : TensorSource(plane ? DType::kFloat32 : DType::kInt64, std::move(shape)),
        table_(std::move(table)),
        starts_(std::move(starts)),
        plane_(plane) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    const std::lock_guard lock(mutex_);
    while (!out.empty()) {
      const int shard = std::ranges::upper_bound(starts_, first_row) - starts_.begin() - 1;
      if (shard != open_shard_) {
        open_data_ = table_->read_shard(shard, {.planes = plane_.value_or(-1) + 1});
        open_shard_ = shard;
      }
      const auto all = plane_ ? std::as_bytes(std::span(open_data_.planes.at(*plane_)))
                              : std::as_bytes(std::span(open_data_.keys));
      const auto rest = all.subspan((first_row - starts_[shard]) * row_bytes());
      const size_t count = std::min(rest.size(), out.size());
      std::ranges::copy(rest.first(count), out.begin());
      out = out.subspan(count);
      first_row += count / row_bytes();
    }
  }

 private:
  ParameterPtr table_;
  std::vector<int64_t> starts_;
  std::optional<int> plane_;
  // Readers go in order, so the last shard is all that is worth keeping.
  mutable std::mutex mutex_;
  mutable int open_shard_ = -1;
  mutable ShardData open_data_;
};

}  // namespace

void StoredParameter::add(StoredSection section) {
  const SectionInfo& info = section.info();
  std::vector<StoredSection>& sections = shards_[info.shard];
  if (info.whole) sections.clear();
  sections.push_back(std::move(section));
}

std::optional<int> StoredParameter::incomplete_shard() const {
  if (config_.kind == ParameterKind::kDynamicTable) return std::nullopt;
  for (int shard = 0; shard < kShardCount; ++shard) {
    const std::vector<StoredSection>& sections = shards_[shard];
    const int64_t rows =
        !sections.empty() && sections[0].info().whole ? sections[0].info().rows : 0;
    if (rows != placement_.rows_before(shard, placement_.rows())) return shard;
  }
  return std::nullopt;
}

int StoredParameter::planes() const {
  int planes = plane_count(config_);
  for (const std::vector<StoredSection>& sections : shards_) {
    for (const StoredSection& section : sections) {
      if (section.info().rows > 0) planes = std::min(planes, section.info().planes);
    }
  }
  return planes;
}

ShardData StoredParameter::read_shard(int shard, ShardParts parts) const {
  std::vector<ShardData> layers;
  layers.reserve(shards_[shard].size());
  for (const StoredSection& section : shards_[shard]) {
    if (section.info().rows > 0) parts.planes = std::min(parts.planes, section.info().planes);
    layers.push_back(section.read(placement_, parts));
  }
  if (layers.empty()) layers.emplace_back();
  if (config_.kind == ParameterKind::kDynamicTable && (layers.size() > 1 || !layers[0].whole)) {
    return merge_layers(config_, std::move(layers), parts.planes);
  }
  layers[0].planes.resize(parts.planes);
  for (size_t i = 1; i < layers.size(); ++i) overwrite_rows(*this, shard, layers[i], layers[0]);
  return std::move(layers[0]);
}

TensorSourcePtr StoredParameter::plane(int plane) const {
  Shape shape = config_.shape;
  const int64_t width = buffer_width(config_, plane);
  if (width != placement_.width()) shape = {shape[0], width};
  if (config_.kind != ParameterKind::kDynamicTable) {
    return std::make_shared<NumberedRows>(shape, shared_from_this(), plane);
  }
  const std::vector<int64_t> starts = shard_starts(*this);
  shape[0] = starts.back();
  return std::make_shared<JoinedShards>(shape, shared_from_this(), starts, plane);
}

TensorSourcePtr StoredParameter::keys() const {
  const std::vector<int64_t> starts = shard_starts(*this);
  return std::make_shared<JoinedShards>(Shape{starts.back()}, shared_from_this(), starts,
                                        std::nullopt);
}

}  // namespace shoal::ps
