#include "tests/ps/api/threaded_cluster.h"

#include <future>

#include "ps/coordinator/run.h"
#include "ps/server/run.h"

namespace shoal_test {

ThreadedCluster::ThreadedCluster(int servers) {
  constexpr const char* kAnyPort = "tcp://127.0.0.1:0";
  const auto listening = std::make_shared<std::promise<std::string>>();
  std::future<std::string> address = listening->get_future();
  roles_.reserve(servers + 1);
  roles_.emplace_back([=](const std::stop_token& stop) {
    shoal::ps::run_coordinator(
        {.listen_address = kAnyPort,
         .workers = 0,
         .servers = servers,
         .on_listening = [&](const std::string& bound) { listening->set_value(bound); },
         .stop = stop});
  });
  address_ = address.get();
  for (int rank = 0; rank < servers; ++rank) {
    roles_.emplace_back([this, rank](const std::stop_token& stop) {
      shoal::ps::run_server({.coordinator_address = address_,
                             .rank = rank,
                             .listen_address = kAnyPort,
                             .stop = stop});
    });
  }
}

}  // namespace shoal_test
