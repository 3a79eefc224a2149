#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "common/error.h"
#include "common/module.h"
#include "launch/cli/commands.h"
#include "launch/cluster/mpi_group.h"
#include "launch/commands/child.h"
#include "launch/process/messages.h"

namespace shoal::launch {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongInput = 2;

// A package has its own Open MPI, which must be told where its plug-ins and messages are. The
// host's mpirun may have pointed these variables at another.
void locate_bundled_mpi() {
  const Path bundle = module_path("shoal");
  if (!std::filesystem::exists(bundle)) return;
  for (const char* name : {"OPAL_PREFIX", "PMIX_PREFIX"}) {
    ::setenv(name, bundle.c_str(), /*replace=*/1);
  }
}

int dispatch(const std::vector<std::string>& arguments) {
  locate_bundled_mpi();
  if (arguments.size() > 1 && arguments[1] == kChildCommand) return child_command();
  CommandLine line;
  add_init_command(line);
  add_training_commands(line);
  add_model_commands(line);
  add_serve_command(line, arguments);
  add_cluster_commands(line);
  add_help_commands(line);
  const int code = line.run(arguments);
  if (std::fflush(stdout) != 0) throw IoError("cannot write to stdout: {}", last_system_error());
  return code;
}

// All ranks of `mpirun shoal train` meet the same wrong command. If another failed first, mpirun
// could kill rank 0 before it has printed the one message.
bool rank_zero_reports(const std::vector<std::string>& arguments) {
  return arguments.size() > 1 && arguments[1] == "train" &&
         detect_mpirun().value_or(MpiLaunch{}).rank != 0;
}

}  // namespace
}  // namespace shoal::launch

int main(int argc, char** argv) {
  using namespace shoal::launch;
  // A write past the file size limit then fails like any other. Children inherit this.
  std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<std::string> arguments(argv, argv + argc);
  try {
    return dispatch(arguments);
  } catch (const std::exception& error) {
    Event failure = failure_event(error);
    if (failure.fault == Fault::kInput && rank_zero_reports(arguments)) return 0;
    std::ranges::replace(failure.text, '\n', ' ');
    std::fputs(fmt::format("error: {}\n", failure.text).c_str(), stderr);
    return failure.fault == Fault::kInput ? kWrongInput : kFailure;
  }
}
