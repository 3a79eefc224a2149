#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "worker/features/column.h"

namespace shoal {

// Conversions between the ways in which a row may hold several values. `name` is the column's, for
// messages. They throw RowError for a row that does not fit.

enum class Items { kIds, kNumbers };

// Any column as lists: text is cut at `split`, keeping the last `length` items, and the row of an
// array is a list of its elements.
Column as_lists(const std::string& name, const Column& column,
                const std::optional<std::string>& split, int64_t length, Items items);

// Of the lists that are not empty, or 1 if all are.
int64_t commonest_length(const Column& lists);

// Lists of `width` items as [rows, width]. An empty list gives missing values.
Column as_vectors(const std::string& name, const Column& lists, int64_t width,
                  std::string_view advice = {});

// Sparse vectors as [rows, width], with `first_index` at place 0.
Column as_dense(const std::string& name, const Column& sparse, int64_t width, int64_t first_index);

}  // namespace shoal
