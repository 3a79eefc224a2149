#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ps/checkpoint/region.h"
#include "ps/layout.h"
#include "ps/shard_data.h"

namespace shoal::ps {

// A section is a ShardData in a region. This is what the file's index says of it.
struct SectionInfo {
  int shard = 0;
  int planes = 0;
  bool whole = true;
  bool has_histories = false;
  uint64_t rows = 0;
  uint64_t removed = 0;
  uint64_t candidates = 0;
};

// Throws IoError, or NonFiniteError naming the parameter.
SectionInfo write_section(const ParameterConfig& config, int shard, const ShardData& data,
                          RegionWriter& out);

// Which parts of a shard to read besides its keys.
struct ShardParts {
  int planes = 0;          // The first so many, as far as they are stored.
  bool histories = false;  // And the candidates.
};

// Immutable; any thread may read. Everything throws as Region::read does.
class StoredSection {
 public:
  StoredSection(std::shared_ptr<const Region> region, uint64_t position,
                const ParameterConfig& config, const SectionInfo& info);

  const SectionInfo& info() const { return info_; }
  const Region& region() const { return *region_; }
  uint64_t end() const { return end_; }  // In the region.

  ShardData read(const Placement& placement, ShardParts parts) const;
  // `out` takes a whole number of rows.
  void read_plane(int plane, int64_t first_row, std::span<float> out) const;

 private:
  struct Column {
    uint64_t position = 0;
    uint64_t count = 0;
  };

  Column add_column(uint64_t rows, uint64_t width, uint64_t element_bytes);
  template <typename T>
  std::vector<T> read_column(const Column& column) const;
  std::vector<int64_t> read_keys(const Column& column, const Placement& placement) const;

  std::shared_ptr<const Region> region_;
  SectionInfo info_;
  ParameterKind kind_;
  RowStorage storage_;
  uint64_t end_;
  Column keys_;
  std::vector<Column> planes_;
  Column histories_;
  Column removed_;
  Column candidates_;
};

}  // namespace shoal::ps
