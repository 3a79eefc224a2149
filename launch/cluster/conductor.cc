#include "launch/cluster/conductor.h"

#include <algorithm>
#include <csignal>
#include <map>

#include "common/wording.h"
#include "launch/cluster/diagnosis.h"
#include "launch/cluster/placement.h"
#include "launch/cluster/restarts.h"
#include "launch/cluster/run_folder.h"
#include "launch/cluster/run_report.h"
#include "launch/cluster/tracing.h"
#include "launch/process/cleanup.h"
#include "ps/checkpoint/folder.h"
#include "trainer/run_files.h"

namespace shoal::launch {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = Event::Kind;

// How long a failure that blames another process waits for that one's own story.
constexpr auto kDiagnosisPatience = 1s;
// `timeout` signals a command and then its group, which is one request and not two.
constexpr auto kSignalEcho = 100ms;
// How long processes get to exit by themselves once the job's last checkpoint is whole.
constexpr auto kExitPatience = 3s;
constexpr auto kLookInterval = 250ms;

// Unwinds the phases when a signal ends the job at once.
struct Interrupted {};

struct Frozen {
  Process process;
  Clock::time_point since;
};

class Conductor {
 public:
  Conductor(const JobPlan& plan, ProcessGroup& group, Progress& progress)
      : plan_(plan),
        group_(group),
        progress_(progress),
        lock_(plan.job.output.dir),
        report_(plan.job.output.dir, progress) {}

  ~Conductor() {
    group_.end();
    const RunFiles run{folder()};
    for (const Process& process : running_) clear_up_after(process);
    ps::remove_partial_checkpoints(run.checkpoints());
    remove_live_folder();
    progress_.close();
    report_.finish();
  }

  JobEnd run() {
    try {
      run_phases();
    } catch (const Interrupted&) {
      report_.set_outcome("stopped", "A signal ended the job at once.");
    } catch (const std::exception& error) {
      report_.set_outcome("failed", error.what());
      throw;
    }
    return end_;
  }

 private:
  const Path& folder() const { return plan_.job.output.dir; }

  void run_phases() {
    std::vector<Path> leftovers{cluster_file(folder()), RunFiles{folder()}.live()};
    ips_ = listening_ips(group_.sites(), plan_.job.cluster.interface);
    if (ips_.empty() && plan_.job.cluster.port != 0) {
      throw InputError("{}: on one host, cluster.port needs cluster.interface", plan_.source.path);
    }
    secret_ = JobSecret::settle(plan_.job, /*uses_tcp=*/!ips_.empty());
    if (!secret_.made.empty()) leftovers.push_back(folder() / secret_.file);
    if (ips_.empty()) {
      sockets_ = leftovers.emplace_back(make_socket_folder(plan_.temporary_folder));
    }
    leftovers.push_back(RunFiles{folder()}.timelines());
    cleanup_.emplace(std::move(leftovers));
    Tracing tracing(plan_.job.output, progress_);
    tracing.during("prepare", [&] { run_alone(Role::kPrepare); });
    if (plan_.size_cluster) plan_.size_cluster(plan_, needs_servers_);
    tracing.during("train", [&] { train(); });
    if (end_.signal == 0) {
      report_.enter("export");
      tracing.during("export", [&] { run_alone(Role::kFinish); });
      report_.set_outcome("finished");
    } else {
      report_.set_outcome("stopped", "A signal stopped the job, and a checkpoint was saved.");
    }
    tracing.finish();
  }

  void clear_up_after(const Process& process) const {
    remove_partial_files(folder(), process.pid);
    remove_partial_files(RunFiles{folder()}.data_cache(), process.pid);
  }

  void remove_live_folder() const {
    std::error_code ignored;
    std::filesystem::remove_all(RunFiles{folder()}.live(), ignored);
  }

  void run_alone(Role role) {
    // It has the site to itself, as a lone worker would.
    const Seat seat = place_roles(std::span(group_.sites()).first(1), ClusterConfig{}).back();
    start({.role = role, .threads = seat.threads});
    wait_until([&] { return all_started() && running_.empty(); });
  }

  void train() {
    const std::vector<Seat> seats = place_roles(group_.sites(), plan_.job.cluster);
    const std::string cluster = fmt::format(
        "{} with {} each and {}", counted(plan_.job.cluster.workers, "worker"),
        counted(seats.back().threads, "thread"), counted(plan_.job.cluster.servers, "server"));
    progress_.print("training on " + cluster);
    report_.begin(plan_.job, plan_.resume, cluster);
    // A job whose host died leaves one behind.
    remove_live_folder();
    restarts_ =
        Restarts(plan_.job.recovers() ? plan_.job.cluster.restarts : 0, plan_.job.data.follow);
    start({.role = Role::kCoordinator});
    wait_until([&] { return !address_.empty(); }, "the coordinator to listen");
    for (const Seat& seat : seats) {
      if (seat.role == Role::kWorker) worker_sites_.push_back(seat.site);
      start(seat);
    }
    training_ = true;
    wait_until([&] { return all_started(); }, "the ranks to start their processes");
    listed_ = true;
    list_processes();

    // The roles' own waits have deadlines.
    wait_until([&] { return is_over_; });
    const auto deadline = Clock::now() + kExitPatience;
    wait_until([&] { return all_started() && (running_.empty() || Clock::now() >= deadline); },
               "the ranks to start their processes");
    for (const Process& process : running_) kill(process);
    wait_until([&] { return running_.empty(); }, "the job's processes to exit");
    training_ = listed_ = is_over_ = false;
    remove_live_folder();
    std::filesystem::remove(cluster_file(folder()));
    progress_.close();
    // A worker that was signalled by itself stops the job too.
    if (worker_stopped_ && end_.signal == 0) end_.signal = SIGTERM;
    end_.saved = true;
  }

  void start(const Seat& seat, int incarnation = 0) {
    seats_[{seat.role, seat.rank}] = seat;
    Task task{.role = seat.role,
              .rank = seat.rank,
              .rank_on_host = seat.rank_on_host,
              .incarnation = incarnation,
              .threads = seat.threads,
              .spin = seat.spin,
              .coordinator_address = address_,
              .secret = secret_.made,
              .job = plan_.source,
              .resume = plan_.resume};
    if (seat.role == Role::kCoordinator || seat.role == Role::kServer) {
      task.listen_address = listen_address(seat, incarnation);
    }
    group_.start(seat.site, task);
    ++starting_;
  }

  // A new server has a new address, so that nothing meant for the old one reaches it.
  std::string listen_address(const Seat& seat, int incarnation) const {
    if (seat.role == Role::kCoordinator && !address_.empty()) return address_;
    if (sockets_) {
      return fmt::format("ipc://{}/{}-{}{}", sockets_->string(), seat.role, seat.rank,
                         incarnation > 0 ? fmt::format("-{}", incarnation) : "");
    }
    const int port = seat.role == Role::kCoordinator ? plan_.job.cluster.port : 0;
    return fmt::format("tcp://{}:{}", ips_[seat.site], port);
  }

  bool all_started() const { return starting_ == 0; }

  void list_processes() const {
    if (listed_) write_cluster_file(folder(), address_, secret_, running_);
  }

  void kill(const Process& process) {
    group_.kill(seats_.at({process.role, process.rank}).site, process);
  }

  // Handles events until `done`. With `awaited`, the job's timeout applies.
  void wait_until(const std::function<bool()>& done, std::string_view awaited = {}) {
    const auto timeout = plan_.job.cluster.timeout;
    const auto deadline = Clock::now() + timeout;
    while (!done()) {
      if (const std::optional<Event> event = group_.next_event(kLookInterval)) {
        handle(*event);
        if (diagnosis_.has_failure()) fail();
      }
      check_frozen();
      report_.refresh_if_due();
      if (done()) return;
      if (!awaited.empty() && Clock::now() >= deadline) {
        throw TimeoutError(
            "waited {} s for {}{}", timeout.count(), awaited,
            running_.empty() ? "" : fmt::format("; {} is still running", running_.back()));
      }
    }
  }

  // The coordinator hears only workers and servers, and only once they have started.
  void check_frozen() {
    const auto now = Clock::now();
    const auto gap = now - std::exchange(last_look_, now);
    // This process was suspended too, as by Ctrl-Z, and has yet to hear that the others go on.
    if (gap > 4 * kLookInterval) {
      for (Frozen& frozen : frozen_) frozen.since = now;
    }
    if (frozen_.empty()) return;
    const ClusterConfig& cluster = plan_.job.cluster;
    const auto [process, since] = frozen_.front();
    if (restarts_.limit() > 0 && now - since >= cluster.heartbeat_timeout) return replace(process);
    if (now - since < cluster.timeout) return;
    throw TimeoutError("{} has been suspended by a signal for {} s, which is cluster.timeout",
                       process, cluster.timeout.count());
  }

  std::string silence() const {
    return fmt::format("sent no heartbeat for {} s", plan_.job.cluster.heartbeat_timeout.count());
  }

  void replace(const Process& silent) {
    forget_frozen(silent);
    if (std::ranges::count(running_, silent) == 0) return;
    if (restarts_.limit() == 0) {
      throw TimeoutError("{} {}, which is cluster.heartbeat_timeout", silent, silence());
    }
    silenced_.push_back(silent);
    kill(silent);
  }

  void forget_frozen(const Process& process) {
    std::erase_if(frozen_, [&](const Frozen& it) { return it.process == process; });
  }

  // A process that has said why it failed would only fail again, and never gets here.
  void handle_exit(const Event& exit) {
    const Process& process = exit.process;
    const bool has_crashed = exit.code != 0 || exit.signal != 0;
    if (has_crashed && !is_over_ && restarts_.limit() == 0) return diagnosis_.observe(exit);
    std::erase(running_, process);
    forget_frozen(process);
    clear_up_after(process);
    const bool was_silent = std::erase(silenced_, process) > 0;
    if (!has_crashed || is_over_) return;
    const std::string cause = was_silent ? silence() : manner_of_exit(exit);
    const std::optional<int> incarnation = restarts_.grant(process, Clock::now());
    if (!incarnation) {
      throw Error("{} {}. The job got no further in {}, which is cluster.restarts", process, cause,
                  counted(restarts_.limit(), "restart"));
    }
    progress_.print(fmt::format("warning: {} {}: starting it again", process, cause));
    report_.note_restart(process, cause);
    start(seats_.at({process.role, process.rank}), *incarnation);
  }

  [[noreturn]] void fail() {
    const auto deadline = Clock::now() + kDiagnosisPatience;
    while (!diagnosis_.is_certain() && !running_.empty() && Clock::now() < deadline) {
      if (const std::optional<Event> event = group_.next_event(50ms)) {
        diagnosis_.observe(*event);
        if (event->kind == Kind::kExited) std::erase(running_, event->process);
      }
    }
    diagnosis_.throw_root_cause();
  }

  void handle(const Event& event) {
    report_.observe(event);
    switch (event.kind) {
      case Kind::kStarted:
        --starting_;
        running_.push_back(event.process);
        list_processes();
        if (training_ && end_.signal != 0) group_.request_stop();
        break;
      case Kind::kExited:
        handle_exit(event);
        list_processes();
        break;
      case Kind::kFrozen:
        frozen_.push_back({event.process, Clock::now()});
        break;
      case Kind::kThawed:
        forget_frozen(event.process);
        break;
      case Kind::kSilent:
        replace(event.subject);
        break;
      case Kind::kSignal:
        handle_signal(event);
        break;
      case Kind::kListening:
        address_ = event.text;
        break;
      case Kind::kInfo:
        progress_.print(event.text);
        break;
      case Kind::kWarning:
        progress_.print("warning: " + event.text);
        break;
      case Kind::kSteps:
        restarts_.note_step(event.steps.step, Clock::now());
        progress_.advance(event.steps, Clock::now());
        break;
      case Kind::kEvaluation:
        end_.evaluation = event.evaluation;
        progress_.print("evaluation at " + describe(event.evaluation));
        break;
      case Kind::kNeedsNoServers:
        needs_servers_ = false;
        break;
      case Kind::kNeedsReducers:
        group_.start_reducers({worker_sites_, event.addresses});
        break;
      case Kind::kStopped:
        worker_stopped_ = true;
        [[fallthrough]];
      case Kind::kFinished:
        is_over_ = training_;
        break;
      case Kind::kFailed:
        if (!is_over_) diagnosis_.observe(event);
        break;
    }
  }

  // mpirun passes one signal to every rank, so only a site's own second signal counts as second.
  void handle_signal(const Event& event) {
    const auto now = Clock::now();
    const auto first = first_signals_.try_emplace(event.site, now).first->second;
    const bool is_new = end_.signal == 0;
    if (is_new) end_.signal = event.signal;
    if (!training_ || now - first > kSignalEcho) throw Interrupted{};
    if (!is_new) return;
    progress_.print("stopping: saving a checkpoint after this step (signal again to end at once)");
    group_.request_stop();
  }

  JobPlan plan_;
  ProcessGroup& group_;
  Progress& progress_;
  RunLock lock_;
  RunReport report_;
  std::optional<Cleanup> cleanup_;
  std::optional<Path> sockets_;
  std::vector<std::string> ips_;  // By site, unless there are `sockets_`.
  JobSecret secret_;

  int starting_ = 0;
  std::map<std::pair<Role, int>, Seat> seats_;  // By role and rank.
  std::vector<Process> running_;
  std::vector<Process> silenced_;  // Killed for sending no heartbeat.
  Restarts restarts_;
  Clock::time_point last_look_ = Clock::now();
  std::vector<Frozen> frozen_;  // The earliest first.
  std::string address_;         // The coordinator's.
  bool training_ = false;       // There are workers to ask for a checkpoint.
  bool listed_ = false;         // cluster.json exists.
  bool is_over_ = false;        // Training is, so its processes no longer matter.
  bool worker_stopped_ = false;
  bool needs_servers_ = true;
  std::vector<int> worker_sites_;
  std::map<int, Clock::time_point> first_signals_;  // By site.
  Diagnosis diagnosis_;
  JobEnd end_;
};

}  // namespace

JobEnd conduct(const JobPlan& plan, ProcessGroup& group, Progress& progress) {
  return Conductor(plan, group, progress).run();
}

}  // namespace shoal::launch
