#include "launch/commands/standing.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <thread>

#include "launch/commands/arguments.h"
#include "launch/commands/join.h"
#include "launch/process/signals.h"
#include "ps/address.h"
#include "ps/coordinator/run.h"
#include "ps/errors.h"
#include "ps/server/run.h"

namespace shoal::launch {
namespace {

// Make one before any other thread starts.
class StopRequest {
 public:
  explicit StopRequest(const RoleOptions& options) {
    std::signal(SIGPIPE, SIG_IGN);
    on_each_stop_signal([source = source_, code = code_](int signal) mutable {
      // A job's server may take long to drain.
      if (signal == SIGINT && *code != 0) ::_exit(exit_code_after(signal));
      *code = exit_code_after(signal);
      source.request_stop();
    });
    if (!options.stop_with_stdin) return;
    std::thread([source = source_]() mutable {
      for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) > 0;) {
      }
      source.request_stop();
    }).detach();
  }

  std::stop_token token() const { return source_.get_token(); }
  int exit_code() const { return *code_; }

 private:
  std::stop_source source_;
  std::shared_ptr<std::atomic<int>> code_ = std::make_shared<std::atomic<int>>(0);
};

void print_address(const std::string& address) {
  fmt::println("{}", address);
  if (std::fflush(stdout) != 0) throw IoError("cannot write to stdout: {}", last_system_error());
}

// Returns false if the coordinator is that of a job.
bool serve_standing(const ServerCommandOptions& options, const std::string& listen,
                    const StopRequest& stop) {
  try {
    ps::run_server({.coordinator_address = ps::full_address(options.join),
                    .rank = options.rank.value_or(ps::kAnyRank),
                    .listen_address = listen,
                    .threads = options.threads.value_or(usable_cores()),
                    .timeout = timeout_of(options.timeout_seconds),
                    .on_listening = print_address,
                    .stop = stop.token(),
                    .security = options.security.read()});
    return true;
  } catch (const ps::ConflictError&) {
    return false;
  }
}

}  // namespace

int coordinator_command(const CoordinatorCommandOptions& options) {
  const StopRequest stop(options);
  ps::run_coordinator({.listen_address = ps::full_address(options.listen),
                       .workers = 0,
                       .servers = options.servers,
                       .timeout = timeout_of(options.timeout_seconds),
                       .on_listening = print_address,
                       .stop = stop.token(),
                       .security = options.security.read()});
  return stop.exit_code();
}

int server_command(const ServerCommandOptions& options) {
  const std::string listen = ps::full_address(options.listen);
  if (listen.starts_with("tcp://0.0.0.0:") || listen.starts_with("tcp://*:")) {
    throw InputError("--listen {} is also what clients are told, so it must name one interface",
                     options.listen);
  }
  const StopRequest stop(options);
  std::error_code ignored;
  if (std::filesystem::is_directory(options.join, ignored) ||
      !serve_standing(options, listen, stop)) {
    join_as_server(options, stop.token());
  }
  return stop.exit_code();
}

}  // namespace shoal::launch
