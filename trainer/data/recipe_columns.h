#pragma once

#include <functional>
#include <string>

#include "trainer/data/format.h"
#include "worker/features/recipe.h"

namespace shoal::data {

// What ties a recipe to the columns of files, for training and prediction alike.

// The columns of the recipe's inputs, without the label's.
ColumnRequest input_columns(const Recipe& recipe);

// Such as "column 'user'" or "column 'ids'[3]", for an offset into one row of the feature's input.
std::string describe_element(const Feature& feature, const Layout& layout, int64_t element);

// Calls `work`, which decodes or transforms rows, and adds to an InputError the place at fault:
// `describe_row` of a RowError's row, or else the file.
void with_place(const Path& path, const std::function<std::string(int64_t)>& describe_row,
                const std::function<void()>& work);

}  // namespace shoal::data
