#include "launch/cluster/mpi_group.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "common/module.h"
#include "launch/reduce/reducer_end.h"

namespace shoal::launch {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// MPI has no descriptor to sleep on, so ranks look for messages this often.
constexpr auto kPollInterval = 25ms;
constexpr auto kGreetingPatience = 60s;
constexpr auto kFarewellPatience = 5s;

std::optional<Ranks::Message> receive_before(Ranks& ranks, Clock::time_point deadline) {
  while (Clock::now() < deadline) {
    if (auto message = ranks.receive()) return message;
    std::this_thread::sleep_for(2ms);
  }
  return std::nullopt;
}

// Unlike that of std::async, this future does not wait for a thread that a frozen rank holds up.
std::future<void> start_reducer(const Ranks& ranks, const ReducerTeam& team) {
  std::packaged_task<void()> task([&ranks, team] { reduce_for_worker(ranks, team); });
  std::future<void> end = task.get_future();
  std::thread(std::move(task)).detach();
  return end;
}

bool ends_before(const std::future<void>& reducer, Clock::time_point deadline) {
  return !reducer.valid() || reducer.wait_until(deadline) == std::future_status::ready;
}

}  // namespace

std::unique_ptr<Ranks> open_ranks(const MpiLaunch& launch) {
  if (!launch.can_meet) {
    throw InputError(
        "srun's tasks cannot find each other: add --mpi=pmix, or use mpirun. For separate jobs, "
        "unset SLURM_STEP_NUM_TASKS");
  }
  if (launch.one_host) {
    // Otherwise MPI listens on every interface. The user's own choice is kept.
    ::setenv("OMPI_MCA_pml", "ob1", /*replace=*/0);
    ::setenv("OMPI_MCA_btl", "self,sm", /*replace=*/0);
  }
  ::setenv("HOME", "/", /*replace=*/0);  // Open MPI aborts without one.
  // MPI's own plug-ins need its symbols to be global.
  void* open = find_in_module("libshoal_mpi.so", "shoal_open_ranks", /*is_global=*/true);
  return std::unique_ptr<Ranks>(reinterpret_cast<decltype(&shoal_open_ranks)>(open)());
}

// A rank sends its Site, then Events, and last an empty message once its children are gone.

MpiGroup::MpiGroup(Ranks& ranks, ProcessGroup& local, const Site& own_site)
    : ranks_(ranks), local_(local), sites_(ranks.size()) {
  sites_[0] = own_site;
  const auto deadline = Clock::now() + kGreetingPatience;
  const auto first_silent = [&] { return std::ranges::find(sites_, "", &Site::host); };
  while (first_silent() != sites_.end()) {
    const auto message = receive_before(ranks_, deadline);
    if (!message) {
      throw TimeoutError("rank {} did not report to rank 0 within {} s",
                         first_silent() - sites_.begin(), kGreetingPatience.count());
    }
    if (sites_[message->sender].host.empty()) {
      sites_[message->sender] = decode<Site>(message->bytes);
    } else {
      early_events_.push_back(decode<Event>(message->bytes));
    }
  }
}

void MpiGroup::start(int site, const Task& task) {
  if (site == 0) return local_.start(0, task);
  ranks_.send(site, encode(Order{.kind = Order::Kind::kStart, .task = task}));
}

void MpiGroup::start_reducers(const ReducerTeam& team) {
  for (const int site : team.sites) {
    if (site != 0) ranks_.send(site, encode(Order{.kind = Order::Kind::kReduce, .team = team}));
  }
  reducer_ = start_reducer(ranks_, team);  // Site 0 has worker 0.
}

void MpiGroup::kill(int site, const Process& process) {
  if (site == 0) return local_.kill(0, process);
  ranks_.send(site, encode(Order{.kind = Order::Kind::kKill, .process = process}));
}

void MpiGroup::request_stop() {
  local_.request_stop();
  tell_all(Order::Kind::kStop);
}

std::optional<Event> MpiGroup::next_event(std::chrono::milliseconds patience) {
  if (!early_events_.empty()) {
    Event event = std::move(early_events_.front());
    early_events_.erase(early_events_.begin());
    return event;
  }
  if (const auto message = ranks_.receive()) return decode<Event>(message->bytes);
  return local_.next_event(std::min(patience, kPollInterval));
}

void MpiGroup::end() {
  if (std::exchange(ended_, true)) return;
  tell_all(Order::Kind::kEnd);
  local_.end();
  const auto deadline = Clock::now() + kFarewellPatience;
  for (int remaining = ranks_.size() - 1; remaining > 0;) {
    const auto message = receive_before(ranks_, deadline);
    if (!message) return;  // Finalizing would wait for the frozen rank. mpirun will kill it.
    if (message->bytes.empty()) --remaining;
  }
  if (ends_before(reducer_, deadline)) ranks_.finalize();
}

void MpiGroup::tell_all(Order::Kind kind) {
  for (int rank = 1; rank < ranks_.size(); ++rank) ranks_.send(rank, encode(Order{.kind = kind}));
}

void follow_rank_zero(Ranks& ranks, ProcessGroup& local, const Site& own_site) {
  ranks.send(0, encode(own_site));
  std::future<void> reducer;
  while (true) {
    if (const auto message = ranks.receive()) {
      const auto order = decode<Order>(message->bytes);
      if (order.kind == Order::Kind::kEnd) break;
      if (order.kind == Order::Kind::kStart) local.start(0, order.task);
      if (order.kind == Order::Kind::kReduce) reducer = start_reducer(ranks, order.team);
      if (order.kind == Order::Kind::kKill) local.kill(0, order.process);
      if (order.kind == Order::Kind::kStop) local.request_stop();
    } else if (std::optional<Event> event = local.next_event(kPollInterval)) {
      event->site = ranks.rank();
      ranks.send(0, encode(*event));
    }
  }
  local.end();
  ranks.send(0, "");
  // Longer than rank 0 waits, since this rank's exit would end it before it has said why.
  if (ends_before(reducer, Clock::now() + 2 * kFarewellPatience)) ranks.finalize();
}

}  // namespace shoal::launch
