#include "bench/servers/runner.h"

#include <algorithm>
#include <chrono>
#include <numeric>

namespace shoal::bench {
namespace {

constexpr int kWarmUpRounds = 5;
constexpr int kTimedRounds = 40;

void serve_turns(Contender& contender, int64_t rows, const Pipe& parent) {
  std::vector<int64_t> keys(rows > 0 ? kBatchKeys : 0);
  uint64_t draws = 0;
  parent.send("ready");
  while (true) {
    parent.receive();
    std::chrono::duration<double, std::milli> elapsed{};
    std::span<const float> pulled;
    for (int round = -kWarmUpRounds; round < kTimedRounds; ++round) {
      std::ranges::generate(keys, [&] { return key_of_row(random_bits(2, draws++) % rows); });
      const auto start = std::chrono::steady_clock::now();
      pulled = contender.round(keys);
      if (round >= 0) elapsed += std::chrono::steady_clock::now() - start;
    }
    parent.send(fmt::to_string(elapsed.count() / kTimedRounds));
    parent.send(fmt::to_string(std::accumulate(pulled.begin(), pulled.end(), 0.0) / pulled.size()));
    parent.send(fmt::to_string(contender.peak_server_bytes()));
  }
}

}  // namespace

Runner::Runner(const std::function<std::unique_ptr<Contender>()>& make, int64_t rows)
    : process_([&](const Pipe& parent) { serve_turns(*make(), rows, parent); }) {
  process_.pipe().receive();
}

void Runner::take_turn() {
  const Pipe& pipe = process_.pipe();
  pipe.send("go");
  milliseconds_.push_back(std::stod(pipe.receive()));
  mean_pulled_value_ = std::stod(pipe.receive());
  peak_server_bytes_ = std::stod(pipe.receive());
}

}  // namespace shoal::bench
