#pragma once

#include <functional>
#include <vector>

#include "ps/checkpoint/deal_rows.h"
#include "ps/checkpoint/manifest.h"
#include "ps/checkpoint/section.h"

namespace shoal::ps {

// Passes the shards of one parameter that belong in the file to `write`.
using ShardSupplier = std::function<void(int parameter, const ShardVisitor& write)>;

// Streams a file to disk, syncs it and returns its checksum. `base` is that of the file that its
// increments build on, or 0. Throws as `write_section` does.
uint64_t write_server_file(const Path& path, const Contents& contents, uint64_t base,
                           const ShardSupplier& supply);

// An open file, of which only the index has been read.
struct ServerFile {
  // These two throw InputError naming the file. The second is for format 1.
  static ServerFile open(const Path& path);
  static ServerFile open_plain(const Path& checkpoint, const Manifest& manifest, int server);

  ListedFile listing;
  Contents contents;
  uint64_t base = 0;
  std::vector<std::vector<StoredSection>> sections;  // By parameter.
};

}  // namespace shoal::ps
