#pragma once

#include "bench/servers/contender.h"
#include "bench/servers/process.h"

namespace shoal::bench {

// Keeps a contender in a process of its own, where it sleeps between its turns.
class Runner {
 public:
  // Returns once the contender is ready. Keys are drawn from `rows`; a dense workload has none.
  explicit Runner(const std::function<std::unique_ptr<Contender>()>& make, int64_t rows = 0);

  // Warms up, and then times some rounds. The nth turn of every runner has the same keys.
  void take_turn();

  // The mean of a round in each turn.
  const std::vector<double>& milliseconds() const { return milliseconds_; }
  double mean_pulled_value() const { return mean_pulled_value_; }
  double peak_server_bytes() const { return peak_server_bytes_; }

 private:
  Process process_;
  std::vector<double> milliseconds_;
  double mean_pulled_value_ = 0;  // In the last round.
  double peak_server_bytes_ = 0;
};

}  // namespace shoal::bench
