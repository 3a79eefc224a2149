#include "trainer/data/row_loader.h"

namespace shoal::data {
namespace {

constexpr size_t kArenaBytes = 48 << 20;
// Reading this much between two rows costs less than another system call.
constexpr uint64_t kMaxGapBytes = 4096;

}  // namespace

RowLoader::RowLoader(const DataIndex& index)
    : index_(index),
      offsets_(File::open(index.folder / DataIndex::kOffsetsName)),
      memory_(std::make_unique_for_overwrite<std::byte[]>(kArenaBytes)),
      arena_(memory_.get(), kArenaBytes) {
  for (const DataIndex::DataFile& file : index.files) verified_.push_back(file.stamp);
}

std::span<const LoadedRow> RowLoader::load(std::span<const int64_t> numbers) {
  rows_.clear();
  rows_.reserve(numbers.size());
  chunks_.clear();
  arena_.release();
  while (!numbers.empty()) numbers = load_from_file(numbers);
  return rows_;
}

File RowLoader::open_data(size_t file) {
  const DataIndex::DataFile& known = index_.files[file];
  if (known.placement.spooled) return File::open(index_.folder / DataIndex::kSpoolName);
  File opened = File::open(known.path);
  const FileStamp stamp = FileStamp::of(opened);
  if (stamp != verified_[file]) {
    if (stamp.size != known.stamp.size || digest_of(opened) != known.digest) {
      throw InputError("{} has changed since the job began", known.path);
    }
    verified_[file] = stamp;
  }
  return opened;
}

std::span<const int64_t> RowLoader::load_from_file(std::span<const int64_t> numbers) {
  const size_t file_index = index_.file_of(numbers[0]);
  const DataIndex::DataFile& file = index_.files[file_index];
  const File data = open_data(file_index);
  const IndexedFile indexed{data, offsets_, index_.layouts[file.layout], file.placement};
  const Format& format = format_of(indexed.layout);
  const auto max_step = static_cast<int64_t>(1 + kMaxGapBytes / (file.bytes / file.rows + 8));
  const int64_t end_row = file.first_row + file.rows;

  std::vector<int64_t> stored;
  while (!numbers.empty() && numbers[0] >= file.first_row && numbers[0] < end_row) {
    stored = {file.stored_row(numbers[0])};
    while (stored.size() < numbers.size() && numbers[stored.size()] < end_row) {
      const int64_t next = file.stored_row(numbers[stored.size()]);
      if (next <= stored.back() || next - stored.back() > max_step) break;
      stored.push_back(next);
    }
    const Chunk& chunk = chunks_.emplace_back(
        format.load(indexed, stored[0], stored.back() - stored[0] + 1, arena_));
    for (size_t i = 0; i < stored.size(); ++i) {
      rows_.push_back({{&chunk, stored[i] - stored[0]}, numbers[i], file.layout});
    }
    numbers = numbers.subspan(stored.size());
  }
  return numbers;
}

}  // namespace shoal::data
