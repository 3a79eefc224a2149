// Times the servers' share of a training step: from the moment every worker is ready to push until
// the last one has pulled the next version. Roles are processes, and talk over ipc://.
//
//   ps_step [ctr|ctr-dynamic|cnn] [WORKERS] [SERVERS] [STEPS]

#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <thread>

#include "common/random.h"
#include "ps/client/client.h"
#include "ps/coordinator/run.h"
#include "ps/server/run.h"

namespace shoal::ps {
namespace {

constexpr int kWarmUpSteps = 20;
constexpr int kFields = 26;
constexpr int64_t kFieldRows = 400'000;
constexpr int kBatch = 4096;
constexpr int kWidth = 16;

struct Setup {
  std::string workload;
  int workers;
  int servers;
  int steps;
  Path folder;
  pthread_barrier_t* barrier = nullptr;  // Among the workers, in shared memory.

  std::string address(std::string_view name) const { return "ipc://" + (folder / name).string(); }
};

class Filled final : public TensorSource {
 public:
  explicit Filled(Shape shape) : TensorSource(DType::kFloat32, std::move(shape)) {}
  void read_rows(int64_t, std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{0x3c});
  }
};

std::vector<ParameterConfig> parameters_of(const std::string& workload) {
  const bool cnn = workload == "cnn";
  const OptimizerConfig optimizer = make_optimizer(cnn ? "adam" : "adagrad");
  std::vector<ParameterConfig> parameters;
  for (const int64_t size : cnn ? Shape{288, 32, 18432, 64, 401408, 128, 1280, 10}
                                : Shape{109824, 256, 32768, 128, 128, 1}) {
    parameters.push_back(
        {fmt::format("dense{}", parameters.size()), ParameterKind::kDense, {size}, optimizer});
  }
  if (!cnn) {
    const auto kind =
        workload == "ctr" ? ParameterKind::kStaticTable : ParameterKind::kDynamicTable;
    parameters.push_back(
        {"table", kind, {kFields * kFieldRows, kWidth}, optimizer, RowInit::normal(0, 0.01)});
  }
  return parameters;
}

// One worker's distinct ids, in order of first appearance.
std::vector<int64_t> draw_keys(uint64_t seed, int rows) {
  std::vector<bool> seen(rows > 0 ? kFields * kFieldRows : 0);
  std::vector<int64_t> keys;
  for (int i = 0; i < rows * kFields; ++i) {
    const double id = std::pow(kFieldRows, unit_interval(random_bits(seed, i)));
    const int64_t key = i % kFields * kFieldRows + static_cast<int64_t>(id) - 1;
    if (!seen[key]) keys.push_back(key);
    seen[key] = true;
  }
  return keys;
}

double milliseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

std::vector<double> time_steps(const Setup& setup, int rank, Client& client,
                               const std::vector<ParameterConfig>& parameters) {
  std::vector<std::vector<float>> weights;
  std::vector<std::vector<float>> slopes;
  for (const ParameterConfig& config : parameters) {
    weights.emplace_back(config.is_table() ? int64_t{kBatch} * kFields * kWidth : config.shape[0]);
    slopes.emplace_back(weights.back().size());
  }
  std::vector<double> times;
  std::vector<int64_t> keys;
  for (int step = 0; step < setup.steps; ++step) {
    const int rows = parameters.back().is_table() ? kBatch / setup.workers : 0;
    const std::vector<int64_t> next = draw_keys(random_bits(rank, step), rows);
    std::vector<Gradient> gradients;
    std::vector<Read> reads;
    for (int id = 0; id < std::ssize(parameters); ++id) {
      std::ranges::fill(slopes[id], 0.001F * (step % 7 - 3));
      if (parameters[id].is_table()) {
        gradients.push_back({id, keys, std::span(slopes[id]).first(keys.size() * kWidth)});
        reads.push_back({id, next, std::span(weights[id]).first(next.size() * kWidth)});
      } else {
        gradients.push_back({id, {}, slopes[id]});
        reads.push_back({id, {}, weights[id]});
      }
    }
    pthread_barrier_wait(setup.barrier);
    times.push_back(milliseconds_of([&] {
      client.push(step, gradients, {.rows = 1});
      client.pull(step + 1, reads);
      pthread_barrier_wait(setup.barrier);
    }));
    keys = next;
  }
  return times;
}

void run_worker(const Setup& setup, int rank) {
  Client client({setup.address("coordinator"), rank});
  const std::vector<ParameterConfig> parameters = parameters_of(setup.workload);
  if (rank == 0) {
    std::vector<TensorSourcePtr> initial;
    initial.reserve(parameters.size());
    for (const auto& config : parameters) initial.push_back(std::make_shared<Filled>(config.shape));
    fmt::print("create: {:.0f} ms\n", milliseconds_of([&] { client.create(parameters, initial); }));
  } else {
    client.attach(parameters);
  }
  std::vector<double> times = time_steps(setup, rank, client, parameters);
  if (rank == 0) {
    times.erase(times.begin(), times.begin() + kWarmUpSteps);
    std::ranges::sort(times);
    fmt::print("step: median {:.2f} ms, 10% {:.2f}, 90% {:.2f}\n", times[times.size() / 2],
               times[times.size() / 10], times[times.size() * 9 / 10]);
    fmt::print("save: {:.0f} ms\n",
               milliseconds_of([&] { client.save(setup.steps, setup.folder, ""); }));
  }
  client.leave();
}

void spawn(const std::string& name, const std::function<void()>& role) {
  if (::fork() != 0) return;
  role();
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{}: peak {} MiB, {} page faults, {} waits\n", name, usage.ru_maxrss / 1024,
             usage.ru_minflt, usage.ru_nvcsw);
  std::exit(0);
}

int run(Setup setup) {
  setup.barrier = static_cast<pthread_barrier_t*>(::mmap(nullptr, sizeof(pthread_barrier_t),
                                                         PROT_READ | PROT_WRITE,
                                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(setup.barrier, &shared, setup.workers);
  make_directories(setup.folder);

  const std::string coordinator = setup.address("coordinator");
  const int threads = std::max<int>(1, std::thread::hardware_concurrency() / setup.servers);
  spawn("coordinator", [&] { run_coordinator({coordinator, setup.workers, setup.servers}); });
  for (int rank = 0; rank < setup.servers; ++rank) {
    const std::string name = fmt::format("server-{}", rank);
    spawn(name, [&] { run_server({coordinator, rank, setup.address(name), threads}); });
  }
  for (int rank = 0; rank < setup.workers; ++rank) {
    spawn(fmt::format("worker-{}", rank), [&] { run_worker(setup, rank); });
  }
  int failures = 0;
  for (int status = 0; ::wait(&status) > 0;) failures += status != 0 ? 1 : 0;
  std::filesystem::remove_all(setup.folder);
  return failures;
}

}  // namespace
}  // namespace shoal::ps

int main(int argc, char** argv) {
  using namespace shoal::ps;
  const auto number = [&](int i, int fallback) { return argc > i ? std::stoi(argv[i]) : fallback; };
  const Setup setup{
      argc > 1 ? argv[1] : "ctr", number(2, 2), number(3, 1), number(4, 200) + kWarmUpSteps,
      std::filesystem::temp_directory_path() / fmt::format("shoal-ps-step-{}", ::getpid())};
  const bool known =
      setup.workload == "ctr" || setup.workload == "ctr-dynamic" || setup.workload == "cnn";
  if (!known || setup.workers < 1 || setup.servers < 1 || setup.steps <= kWarmUpSteps) {
    fmt::print(stderr, "usage: ps_step [ctr|ctr-dynamic|cnn] [WORKERS] [SERVERS] [STEPS]\n");
    return 2;
  }
  return run(setup);
}
