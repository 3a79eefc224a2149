#include "trainer/data/formats/packed_rows.h"

#include <cmath>
#include <cstring>

#include "trainer/data/formats/indexed_rows.h"
#include "worker/features/lists.h"

namespace shoal::data {
namespace {

template <typename T>
T unaligned(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

// Integers among which some are null: as float64 if that is exact, and otherwise as text.
template <typename T>
Column with_gaps(std::span<const T> values, std::span<const char* const> slots) {
  const auto is_null = [&](size_t i) { return slots[i][sizeof(T)] == 0; };
  const auto is_exact = [](T value) { return std::abs(static_cast<double>(value)) < 0x1p53; };
  if (std::ranges::all_of(values, is_exact)) {
    const Tensor numbers(DType::kFloat64, {std::ssize(values)});
    const std::span<double> out = numbers.values<double>();
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = is_null(i) ? std::nan("") : static_cast<double>(values[i]);
    }
    return Column(numbers);
  }
  std::vector<std::string> cells(values.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    if (!is_null(i)) cells[i] = fmt::to_string(+values[i]);
  }
  return Column::of_text(std::move(cells));
}

Column numbers_in(std::span<const char* const> slots, DType dtype) {
  const Tensor numbers(dtype, {std::ssize(slots)});
  return visit_dtype(dtype, [&]<typename T>(T) {
    const std::span<T> values = numbers.values<T>();
    for (size_t i = 0; i < slots.size(); ++i) values[i] = unaligned<T>(slots[i]);
    if constexpr (std::is_integral_v<T>) {
      const auto is_null = [](const char* slot) { return slot[sizeof(T)] == 0; };
      if (std::ranges::any_of(slots, is_null)) return with_gaps<T>(values, slots);
    }
    return Column(numbers);
  });
}

// Rows copied next to each other, which the columns of text go on referring to.
class PackedRows {
 public:
  explicit PackedRows(std::span<const RowRef> rows) {
    std::vector<std::string_view> sources(rows.size());
    size_t bytes = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      sources[i] = indexed_row(rows[i]);
      bytes += sources[i].size();
    }
    bytes_ = std::make_shared_for_overwrite<char[]>(bytes);
    rows_.reserve(rows.size());
    char* next = bytes_.get();
    for (const std::string_view source : sources) {
      rows_.push_back(next);
      next = std::ranges::copy(source, next).out;
    }
  }

  Column column(const Layout::Entry& entry) const {
    if (entry.is_list) {
      Column lists = entry.kind == ElementKind::kNumber ? number_lists(entry) : text_lists(entry);
      return entry.row_shape.empty() ? lists : as_vectors(entry.name, lists, entry.row_shape[0]);
    }
    if (has_slot(entry)) {
      std::vector<const char*> slots = rows_;
      for (const char*& slot : slots) slot += entry.position;
      return numbers_in(slots, entry.dtype);
    }
    std::vector<std::string_view> cells(rows_.size());
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = content(rows_[i], entry);
    return {{std::ssize(rows_)}, std::move(cells), bytes_};
  }

 private:
  static std::string_view content(const char* row, const Layout::Entry& entry) {
    const char* const bounds = row + entry.position;
    return {row + unaligned<PackedOffset>(bounds),
            row + unaligned<PackedOffset>(bounds + sizeof(PackedOffset))};
  }

  Column number_lists(const Layout::Entry& entry) const {
    std::vector<const char*> slots;
    std::vector<int64_t> starts(rows_.size() + 1);
    for (size_t i = 0; i < rows_.size(); ++i) {
      const std::string_view list = content(rows_[i], entry);
      for (size_t at = 0; at < list.size(); at += entry.item_bytes) slots.push_back(&list[at]);
      starts[i + 1] = std::ssize(slots);
    }
    return Column::of_lists(numbers_in(slots, entry.dtype), std::move(starts));
  }

  Column text_lists(const Layout::Entry& entry) const {
    std::vector<std::string_view> items;
    std::vector<int64_t> starts(rows_.size() + 1);
    for (size_t i = 0; i < rows_.size(); ++i) {
      for (std::string_view rest = content(rows_[i], entry); !rest.empty();) {
        items.push_back(rest.substr(sizeof(PackedOffset), unaligned<PackedOffset>(&rest.front())));
        rest.remove_prefix(sizeof(PackedOffset) + items.back().size());
      }
      starts[i + 1] = std::ssize(items);
    }
    Shape shape = {std::ssize(items)};
    return Column::of_lists({std::move(shape), std::move(items), bytes_}, std::move(starts));
  }

  std::shared_ptr<char[]> bytes_;
  std::vector<const char*> rows_;
};

}  // namespace

uint64_t place_packed_columns(Layout& layout) {
  uint64_t bytes = 0;
  for (Layout::Entry& column : layout.columns) {
    if (column.kind == ElementKind::kNumber) {
      column.item_bytes =
          static_cast<int64_t>(size_of(column.dtype)) + (is_floating(column.dtype) ? 0 : 1);
    }
    if (has_slot(column)) continue;
    column.position = static_cast<int32_t>(bytes);
    bytes += sizeof(PackedOffset);
  }
  bytes += sizeof(PackedOffset);
  for (Layout::Entry& column : layout.columns) {
    if (!has_slot(column)) continue;
    column.position = static_cast<int32_t>(bytes);
    bytes += column.item_bytes;
  }
  return bytes;
}

Columns unpack_rows(const Layout& layout, std::span<const RowRef> rows) {
  const PackedRows packed(rows);
  Columns columns;
  for (const Layout::Entry& entry : layout.columns) {
    columns.emplace(entry.name, packed.column(entry));
  }
  return columns;
}

}  // namespace shoal::data
