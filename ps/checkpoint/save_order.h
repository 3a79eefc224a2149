#pragma once

#include <cstdint>
#include <string>

namespace shoal::ps {

// One server's part in a save.
struct SaveOrder {
  std::string file;  // Absolute, because the servers' working folders may differ.
  // The checksum of a file that the new one may build on, if this server wrote it last. 0: none.
  uint64_t base = 0;
  bool track_changes = false;  // The next file may build on this one.
};

}  // namespace shoal::ps
