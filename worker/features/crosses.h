#pragma once

#include "worker/features/column.h"
#include "worker/features/feature_spec.h"

namespace shoal {

// A cross is a column of ids that is made from others, and is then hashed or looked up like any.
// Its name and its ids are permanent formats.

// The names of its parts' columns, joined by "*".
std::string name_of(const Cross& cross);

// `columns` and a column for each cross. An id is the parts' ids, or their buckets in decimal,
// joined by U+001F; a missing part is empty. Throws RowError for a bad value, and InputError for a
// column that is absent or has several values in a row.
Columns with_crosses(const std::vector<Cross>& crosses, Columns columns);

}  // namespace shoal
