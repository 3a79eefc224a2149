#pragma once

#include <optional>
#include <string>

#include "trainer/data/data_index.h"
#include "trainer/data/dataset.h"

namespace shoal::data {

// What tells whether a cache was made for the same data and settings. Throws InputError.

// An index with the settings, their digest and the recipe, not yet fitted. It reads no file.
DataIndex settings_of(const DataRequest& request);
// That, with the files and the fingerprint. Digests come from `cached` where they can.
DataIndex identify(const DataRequest& request, const std::optional<DataIndex>& cached);

// Of two indexes whose fingerprints differ.
std::string describe_change(const DataIndex& before, const DataIndex& now);

}  // namespace shoal::data
