#pragma once

#include <vector>

#include "common/file.h"
#include "ps/store/store.h"

namespace shoal::ps {

// Streams the store's latest version to one server's file of a checkpoint, and syncs it. Throws
// IoError, or Error naming a parameter that holds a non-finite value.
std::vector<Section> save_shards(Store& store, const Path& path);

// Fills a new store with the shards that it holds, whichever servers saved them. Throws InputError.
void load_shards(Store& store, const Path& checkpoint);

}  // namespace shoal::ps
