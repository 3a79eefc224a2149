// Times a dynamic table with no transport: it grows to ROWS rows, and then 32,768 random keys are
// read and updated at a time. Options are those of a table, such as storage=float16.
//
//   table_speed ROWS WIDTH [THREADS] [OPTION=VALUE]...

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <string>

#include "ps/store/store.h"

namespace shoal::ps {
namespace {

constexpr int64_t kBatch = 32'768;
constexpr int kRounds = 300;

double peak_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024;
}

// Pulls and then pushes the keys with the numbers that `number_of` gives. Returns milliseconds.
template <typename NumberOf>
double time_round(Store& store, const net::Frame& gradient, const NumberOf& number_of) {
  const auto [frame, keys] = net::Frame::allocate<int64_t>(kBatch);
  for (int64_t i = 0; i < kBatch; ++i) keys[i] = static_cast<int64_t>(random_bits(1, number_of(i)));
  const Selection selection{0, frame};
  const auto start = std::chrono::steady_clock::now();
  store.read({&selection, 1}, ReadMode::kTraining);
  store.apply({.gradients = {{selection, gradient}}});
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void print_times(const char* phase, std::vector<double> times) {
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  fmt::print("{}: {:.1f}M rows/s; a round takes {:.2f} ms, at worst {:.1f}\n", phase,
             kBatch / median / 1000, median, times.back());
}

void run(int64_t rows, int64_t width, int threads, const NamedTableOptions& options) {
  const ParameterConfig config{.name = "table",
                               .kind = ParameterKind::kDynamicTable,
                               .shape = {0, width},
                               .optimizer = make_optimizer("adagrad"),
                               .init = RowInit::uniform(-0.01, 0.01),
                               .table = make_table_options(options)};
  Store store(spread_shards(1), 0, {.threads = threads});
  store.add(config);
  const net::Frame gradient = net::Frame::copy_of<float>(std::vector(kBatch * width, 0.01F));
  const double bytes_at_start = peak_bytes();
  double most_overhead = 0;
  std::vector<double> times;
  for (int64_t first = 0; first < rows; first += kBatch) {
    times.push_back(time_round(store, gradient, [&](int64_t i) { return (first + i) % rows; }));
    const double per_row = (peak_bytes() - bytes_at_start) / store.row_count(0);
    if (first > rows / 4) most_overhead = std::max(most_overhead, per_row - record_bytes(config));
  }
  print_times("growing", times);
  fmt::print("memory: {} bytes of payload a row, and at most {:.1f} more\n", record_bytes(config),
             most_overhead);
  times.resize(kRounds);
  for (int round = 0; round < kRounds; ++round) {
    times[round] =
        time_round(store, gradient, [&](int64_t i) { return random_bits(round + 2, i) % rows; });
  }
  print_times("grown", times);
}

}  // namespace
}  // namespace shoal::ps

int main(int argc, char** argv) {
  if (argc < 3) {
    fmt::print(stderr, "usage: table_speed ROWS WIDTH [THREADS] [OPTION=VALUE]...\n");
    return 2;
  }
  shoal::ps::NamedTableOptions options;
  for (int i = 4; i < argc; ++i) {
    const std::string option = argv[i];
    const std::string value = option.substr(option.find('=') + 1);
    shoal::ps::TableOption& slot = options[option.substr(0, option.find('='))] = value;
    if (std::isdigit(value[0]) != 0) slot = int64_t{std::stoll(value)};
  }
  shoal::ps::run(std::stoll(argv[1]), std::stoll(argv[2]), argc > 3 ? std::stoi(argv[3]) : 1,
                 options);
}
