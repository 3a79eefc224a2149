#pragma once

#include "ps/layout.h"
#include "ps/store/change.h"

namespace shoal::ps {

// These throw InputError, or a kind of it, for what does not fit the parameters or is not in the
// `held` shards.

void check_selection(const Layout& layout, const ShardSet& held, const Selection& selection);

// The rows that go with a checked selection of a table: one for each key, or for each bag.
size_t selected_rows(const Selection& selection);

void check_value_count(const ParameterConfig& config, size_t actual, size_t expected);

}  // namespace shoal::ps
