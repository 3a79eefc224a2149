#include "trainer/data/formats/columnar/row_packer.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension_type.h>
#include <fmt/ranges.h>

#include <cstring>
#include <limits>

#include "trainer/data/formats/columnar/batch_source.h"
#include "trainer/data/formats/packed_rows.h"

namespace shoal::data {
namespace {

using arrow::Type;
using ArrayPointer = std::shared_ptr<arrow::Array>;

constexpr uint64_t kMaxPackedRowBytes = 1 << 30;

constexpr std::pair<Type::type, DType> kNumberTypes[] = {
    {Type::INT8, DType::kInt8},          {Type::INT16, DType::kInt16},
    {Type::INT32, DType::kInt32},        {Type::INT64, DType::kInt64},
    {Type::UINT8, DType::kUint8},        {Type::UINT16, DType::kUint16},
    {Type::UINT32, DType::kUint32},      {Type::UINT64, DType::kUint64},
    {Type::HALF_FLOAT, DType::kFloat32}, {Type::FLOAT, DType::kFloat32},
    {Type::DOUBLE, DType::kFloat64},     {Type::DURATION, DType::kInt64}};

// Without dictionary encoding and extensions.
const arrow::DataType& underlying(const arrow::DataType& type) {
  for (const arrow::DataType* inner = &type;;) {
    if (inner->id() == Type::DICTIONARY) {
      inner = static_cast<const arrow::DictionaryType*>(inner)->value_type().get();
    } else if (inner->id() == Type::EXTENSION) {
      inner = static_cast<const arrow::ExtensionType*>(inner)->storage_type().get();
    } else {
      return *inner;
    }
  }
}

bool is_list_type(Type::type id) {
  return id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST;
}

bool is_bytes_type(Type::type id) {
  return arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ||
         id == Type::FIXED_SIZE_BINARY;
}

bool becomes_text(Type::type id) {
  return is_bytes_type(id) || arrow::is_decimal(id) || arrow::is_date(id) || arrow::is_time(id) ||
         id == Type::TIMESTAMP || id == Type::BOOL || id == Type::NA;
}

ArrayPointer cast_array(const ArrayPointer& array, const std::shared_ptr<arrow::DataType>& type) {
  arrow::compute::ExecContext context(arrow::system_memory_pool());
  return required(
      arrow::compute::Cast(*array, type, arrow::compute::CastOptions::Safe(), &context));
}

ArrayPointer uuids_as_text(const arrow::FixedSizeBinaryArray& uuids) {
  arrow::StringBuilder text(arrow::system_memory_pool());
  for (int64_t i = 0; i < uuids.length(); ++i) {
    const auto digits = [&](int from, int to) {
      return fmt::join(uuids.Value(i) + from, uuids.Value(i) + to, "");
    };
    require_ok(uuids.IsNull(i) ? text.AppendNull()
                               : text.Append(fmt::format("{:02x}-{:02x}-{:02x}-{:02x}-{:02x}",
                                                         digits(0, 4), digits(4, 6), digits(6, 8),
                                                         digits(8, 10), digits(10, 16))));
  }
  return required(text.Finish());
}

// In UTC, which needs no database of time zones. Whole seconds have no decimals, so that the text
// does not depend on the unit that the writer chose.
ArrayPointer timestamps_as_text(const ArrayPointer& times) {
  const auto unit = static_cast<const arrow::TimestampType&>(*times->type()).unit();
  const ArrayPointer full =
      cast_array(required(times->View(arrow::timestamp(unit))), arrow::utf8());
  arrow::StringBuilder text(arrow::system_memory_pool());
  for (const std::optional<std::string_view> time : static_cast<const arrow::StringArray&>(*full)) {
    const size_t last = time ? time->find_last_not_of('0') : 0;
    const bool is_whole = time && last != time->npos && (*time)[last] == '.';
    require_ok(time ? text.Append(is_whole ? time->substr(0, last) : *time) : text.AppendNull());
  }
  return required(text.Finish());
}

// The array in its underlying type.
ArrayPointer unwrapped(const ArrayPointer& array) {
  if (array->type_id() == Type::DICTIONARY) {
    const auto& type = static_cast<const arrow::DictionaryType&>(*array->type());
    return unwrapped(cast_array(array, type.value_type()));
  }
  if (array->type_id() != Type::EXTENSION) return array;
  const auto& extension = static_cast<const arrow::ExtensionArray&>(*array);
  if (extension.extension_type()->extension_name() == "arrow.uuid") {
    return uuids_as_text(static_cast<const arrow::FixedSizeBinaryArray&>(*extension.storage()));
  }
  return unwrapped(extension.storage());
}

// As numbers of the entry's type, or as binary with 32-bit offsets.
ArrayPointer plain_values(const ArrayPointer& given) {
  ArrayPointer array = unwrapped(given);
  const Type::type id = array->type_id();
  if (id == Type::HALF_FLOAT) return cast_array(array, arrow::float32());
  if (id == Type::STRING || id == Type::BINARY || !becomes_text(id)) return array;
  if (is_bytes_type(id))
    return cast_array(cast_array(array, arrow::large_binary()), arrow::binary());
  if (id == Type::TIMESTAMP) return timestamps_as_text(array);
  return cast_array(array, arrow::utf8());
}

void put_offset(char* at, uint64_t value) {
  const auto offset = static_cast<PackedOffset>(value);
  std::memcpy(at, &offset, sizeof(offset));
}

}  // namespace

std::optional<Layout::Entry> packed_entry(const std::string& name, const arrow::DataType& type) {
  const arrow::DataType& outer = underlying(type);
  Layout::Entry entry{.name = name, .is_list = is_list_type(outer.id())};
  if (outer.id() == Type::FIXED_SIZE_LIST) {
    entry.row_shape = {static_cast<const arrow::FixedSizeListType&>(outer).list_size()};
  }
  const Type::type item = (entry.is_list ? underlying(*outer.field(0)->type()) : outer).id();
  if (becomes_text(item)) return entry;
  for (const auto& [id, dtype] : kNumberTypes) {
    if (id != item) continue;
    entry.kind = ElementKind::kNumber;
    entry.dtype = dtype;
    return entry;
  }
  return std::nullopt;
}

// One column's values, in one of the few forms that there is code for.
class RowPacker::PlainColumn {
 public:
  PlainColumn(const Layout::Entry& entry, const ArrayPointer& given) : entry_(entry) {
    ArrayPointer array = unwrapped(given);
    if (array->type_id() == Type::LIST) {
      array = take_items(static_cast<const arrow::ListArray&>(*array));
    } else if (array->type_id() == Type::LARGE_LIST) {
      array = take_items(static_cast<const arrow::LargeListArray&>(*array));
    } else if (array->type_id() == Type::FIXED_SIZE_LIST) {
      array = take_items(static_cast<const arrow::FixedSizeListArray&>(*array));
    }
    values_ = plain_values(array);
    has_nulls_ = values_->null_count() > 0;
  }

  void add_content_bytes(std::span<uint64_t> row_bytes) const {
    if (has_slot(entry_)) return;
    for (int64_t row = 0; row < std::ssize(row_bytes); ++row) {
      if (!entry_.is_list) {
        row_bytes[row] += text(row).size();
      } else if (entry_.kind == ElementKind::kNumber) {
        row_bytes[row] += (starts_[row + 1] - starts_[row]) * entry_.item_bytes;
      } else {
        for (int64_t item = starts_[row]; item < starts_[row + 1]; ++item) {
          row_bytes[row] += sizeof(PackedOffset) + text(item).size();
        }
      }
    }
  }

  // Fills in `rows`, which are those from `first` on. The bound before this column is set already.
  void write(int64_t first, std::span<char* const> rows) const {
    if (entry_.kind == ElementKind::kNumber) {
      visit_dtype(entry_.dtype, [&]<typename T>(T) { write_numbers<T>(first, rows); });
      return;
    }
    write_contents(first, rows, [&](int64_t row, char* out) {
      if (!entry_.is_list) return std::ranges::copy(text(row), out).out;
      for (int64_t item = starts_[row]; item < starts_[row + 1]; ++item) {
        put_offset(out, text(item).size());
        out = std::ranges::copy(text(item), out + sizeof(PackedOffset)).out;
      }
      return out;
    });
  }

 private:
  // Flatten leaves out whatever lies under a null list.
  template <typename Lists>
  ArrayPointer take_items(const Lists& lists) {
    starts_.resize(lists.length() + 1);
    for (int64_t row = 0; row < lists.length(); ++row) {
      starts_[row + 1] = starts_[row] + (lists.IsNull(row) ? 0 : lists.value_length(row));
    }
    return required(lists.Flatten(arrow::system_memory_pool()));
  }

  bool is_null(int64_t index) const { return has_nulls_ && values_->IsNull(index); }

  std::string_view text(int64_t index) const {
    if (is_null(index)) return "";
    return static_cast<const arrow::BinaryArray&>(*values_).GetView(index);
  }

  // `write(row, out)` returns the end of what it wrote.
  template <typename Write>
  void write_contents(int64_t first, std::span<char* const> rows, const Write& write) const {
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      char* const bounds = rows[i] + entry_.position;
      PackedOffset start = 0;
      std::memcpy(&start, bounds, sizeof(start));
      put_offset(bounds + sizeof(start), write(first + i, rows[i] + start) - rows[i]);
    }
  }

  template <typename T>
  void write_numbers(int64_t first, std::span<char* const> rows) const {
    // As bytes, since an Arrow file need not align them.
    const auto* const values =
        values_->data()->GetValues<char>(1, values_->offset() * static_cast<int64_t>(sizeof(T)));
    const auto write_slot = [&](int64_t index, char* out) {
      const bool null = is_null(index);
      constexpr T kNull = std::numeric_limits<T>::quiet_NaN();  // 0 for an integer.
      std::memcpy(out, null ? static_cast<const void*>(&kNull) : values + index * sizeof(T),
                  sizeof(T));
      if constexpr (std::is_integral_v<T>) out[sizeof(T)] = null ? 0 : 1;
    };
    if (!entry_.is_list) {
      for (int64_t i = 0; i < std::ssize(rows); ++i)
        write_slot(first + i, rows[i] + entry_.position);
      return;
    }
    write_contents(first, rows, [&](int64_t row, char* out) {
      for (int64_t item = starts_[row]; item < starts_[row + 1]; ++item, out += entry_.item_bytes) {
        write_slot(item, out);
      }
      return out;
    });
  }

  const Layout::Entry& entry_;
  ArrayPointer values_;
  bool has_nulls_ = false;
  std::vector<int64_t> starts_;  // Of each list among the values.
};

RowPacker::RowPacker(const Layout& layout, uint64_t fixed_bytes, const arrow::ArrayVector& arrays)
    : fixed_bytes_(fixed_bytes), row_bytes_(arrays.at(0)->length(), fixed_bytes) {
  columns_.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    columns_.emplace_back(layout.columns[i], arrays[i]).add_content_bytes(row_bytes_);
  }
}

RowPacker::~RowPacker() = default;

void RowPacker::pack(int64_t max_rows, uint64_t max_bytes, std::string& bytes,
                     std::vector<uint64_t>& offsets) {
  const size_t before = offsets.size() - 1;
  const int64_t first = next_row_;
  while (rows_left() > 0 && std::ssize(offsets) <= max_rows && offsets.back() <= max_bytes) {
    if (row_bytes_[next_row_] > kMaxPackedRowBytes) throw InputError("a row is over 1 GiB long");
    offsets.push_back(offsets.back() + row_bytes_[next_row_]);
    ++next_row_;
  }
  bytes.resize(offsets.back());
  std::vector<char*> rows(next_row_ - first);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = &bytes[offsets[before + i]];
    put_offset(rows[i], fixed_bytes_);
  }
  for (const PlainColumn& column : columns_) column.write(first, rows);
}

}  // namespace shoal::data
