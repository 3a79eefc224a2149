#pragma once

#include <functional>
#include <future>

#include "ps/server/mailroom.h"
#include "ps/server/run.h"
#include "ps/server/saves.h"
#include "ps/store/store.h"

namespace shoal::ps {

// What a server uses of its process. A simulation may leave all of it empty.
struct ServerHost {
  net::Allocator allocator{};
  Mailroom::SharesMemory shares_memory{};
  std::function<int64_t()> available_memory{};
  SaveLauncher launch_save{};

  // The channel must outlive the result.
  static ServerHost on(net::Channel& channel);

  StoreOptions store_options(const ServerOptions& options) const {
    return {options.threads, available_memory, allocator};
  }
  // Starts the writing or reading of a file.
  std::future<void> launch(const SaveOrder& order, std::function<void()> work) const {
    return launch_save ? launch_save(order, std::move(work))
                       : std::async(std::launch::async, std::move(work));
  }
};

}  // namespace shoal::ps
