#include "launch/cli/commands.h"
#include "launch/cli/flags.h"
#include "launch/commands/train.h"

namespace shoal::launch {
namespace {

constexpr CommandHelp kTrainHelp{
    "train", "Train a model as a job file describes",
    R"(Starts workers and parameter servers, and writes the model, its metrics and its checkpoints to a run
folder. Ctrl-C saves a checkpoint and stops. Under mpirun or srun, the ranks are the cluster.

Examples:
  shoal train job.toml -o runs/a

  # Only check the job, and see how much memory it needs
  shoal train job.toml -o runs/d --dry-run

  # Go on from the latest checkpoint, with more processes
  shoal train job.toml -o runs/a --resume --workers 2 --servers 2

  # Change keys of the job file for one run
  shoal train job.toml -o runs/b --set train.batch_size=256 --set train.optimizer.lr=0.01

  # Start from what another run has learnt
  shoal train job.toml -o runs/c --warm-start runs/a)"};

void add_train(CommandLine& line) {
  const auto [command, options] = line.add<TrainOptions>(kTrainHelp, train_command);
  add_argument(command, "JOB", options.job, "The job file");
  add_value(command, "-o,--output", options.output, "DIR", "The run folder");
  add_value(command, "--workers", options.workers, "N", "Worker processes");
  add_value(command, "--servers", options.servers, "N", "Parameter server processes");
  add_value(command, "--replicas", options.replicas, "1|2", "Copies of each shard");
  add_repeated(command, "--set", options.settings, "KEY=VALUE", "Replace a key of the job file");
  command.add_flag("--resume", options.resume, "Continue from the run's latest checkpoint");
  command.add_flag("--dry-run", options.dry_run,
                   "Check the job, the model, the data and the memory, and start nothing");
  add_value(command, "--warm-start", options.warm_start, "RUN|FILE",
            "Start from these weights, on new data");
  add_value(command, "--trace", options.trace, "FILE",
            "Write a timeline of all processes, for Perfetto");
  add_device_name(command, options.device);
  add_ort(command, options.ort);
  add_secret_file(command, options.secret_file);
}

}  // namespace

void add_training_commands(CommandLine& line) { add_train(line); }

}  // namespace shoal::launch
