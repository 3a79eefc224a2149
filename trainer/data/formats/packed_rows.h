#pragma once

#include <cstdint>

#include "trainer/data/format.h"

namespace shoal::data {

// The form into which columnar files are turned, so that one row can be read without its
// neighbours. The rows are indexed as in indexed_rows.h, and a Chunk's `origin` is the number of
// its first row. A row has three parts:
//
// 1. For the columns of text and of lists, the n + 1 offsets in the row that bound their contents.
// 2. A slot for each column of numbers: the value, and after an integer a byte that is 0 for null.
//    A null float is NaN.
// 3. The contents. A list of numbers is its items' slots, and a list of text has the size of each
//    item before it.
//
// An Entry's `position` is where its slot or its first bound lies, and `item_bytes` is the size of
// a slot. A list of fixed size has that size as its `row_shape`.

using PackedOffset = uint32_t;

inline bool has_slot(const Layout::Entry& column) {
  return column.kind == ElementKind::kNumber && !column.is_list;
}

// Sets each column's `position` and `item_bytes`, and returns the size of the first two parts.
uint64_t place_packed_columns(Layout& layout);

Columns unpack_rows(const Layout& layout, std::span<const RowRef> rows);

}  // namespace shoal::data
