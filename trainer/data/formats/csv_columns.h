#pragma once

#include "trainer/data/format.h"

namespace shoal::data {

// Format::decode for CSV and TSV. With Spaces::kKeep, numbers too stay as they were written.
Columns decode_csv_rows(const Layout& layout, std::span<const RowRef> rows, Spaces spaces);

}  // namespace shoal::data
