#pragma once

#include <functional>
#include <memory>

#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/save_order.h"
#include "ps/store/store.h"

namespace shoal::ps {

// Writes one server's files of checkpoints. For the store's thread.
class ShardSaver {
 public:
  // Pins the store's latest version. The result streams it to the file and syncs that. It runs
  // once, on any thread, and throws IoError, or NonFiniteError naming the parameter.
  std::function<void()> pin(Store& store, const SaveOrder& order);

 private:
  struct LastFile;
  std::shared_ptr<LastFile> last_;
};

// Fills a new parameter with the shards that the store holds of the saved one of the same name,
// whatever servers and place it had. Throws InputError, possibly after it has loaded a part.
void load_parameter(Store& store, int parameter, const Checkpoint& saved);

}  // namespace shoal::ps
