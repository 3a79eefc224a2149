#include "launch/cli/commands.h"
#include "launch/cli/flags.h"
#include "launch/cli/interruption.h"
#include "launch/commands/init.h"

namespace shoal::launch {
namespace {

constexpr CommandHelp kInitHelp{
    "init", "Look at data, and write a job file and a model for it",
    R"(Says what it takes each column for, and writes a commented job.toml that runs as it is. Without
--model it also writes an untrained model.onnx.

Examples:
  # Write mine/job.toml and mine/model.onnx, and check them
  shoal init clicks.csv --label clicked -o mine
  shoal train mine/job.toml --dry-run

  # Another architecture, and a file to evaluate on
  shoal init clicks.csv --label clicked --architecture dcn --eval new.csv -o dcn

  # Correct what it makes of some columns
  shoal init clicks.csv --label clicked --id age --ignore price -o mine --force

  # A job for a model of your own
  shoal init clicks.csv --label clicked --model model.onnx -o own.toml)"};

}  // namespace

void add_init_command(CommandLine& line) {
  const auto [command, options] = line.add<InitOptions>(kInitHelp, [](const InitOptions& chosen) {
    exit_on_signal({chosen.output, chosen.output / "job.toml"});
    init_command(chosen);
  });
  add_argument(command, "DATA", options.data, "The training rows: a file, a glob or a folder");
  add_value(command, "--label", options.label, "COLUMN", "What to predict")->required();
  add_value(command, "--positive", options.positive, "VALUE", "The label that counts as 1");
  add_value(command, "--loss", options.loss, "binary_cross_entropy|cross_entropy|mse|mae|huber",
            "By default it follows from the labels")
      ->check(CLI::IsMember({"binary_cross_entropy", "cross_entropy", "mse", "mae", "huber"})
                  .description(""));
  add_value(command, "--eval", options.eval, "DATA",
            "The rows to evaluate on; by default a share of the training rows");
  add_value(command, "--names", options.names, "NAME,NAME", "The columns of files with no header");
  add_repeated(command, "--ignore", options.ignored, "COLUMN", "Leave this column out");
  add_repeated(command, "--id", options.ids, "COLUMN", "Take this column for ids");
  add_repeated(command, "--number", options.numbers, "COLUMN", "Take this column for numbers");
  add_number(command, "--max-bad-rows", options.max_bad_rows, 0, INT32_MAX,
             "Rows that cannot be read, to skip here and in the job");
  add_value(command, "--architecture", options.architecture, "logistic|deepfm|dcn|dlrm",
            "Of the new model; by default deepfm");
  add_value(command, "--model", options.model.path, "FILE",
            "An ONNX, TensorFlow or Paddle model to train, in place of a new one");
  add_value(command, "--model-output", options.model_output, "NAME",
            "The output of that model which the loss reads");
  add_value(command, "--signature", options.model.signature, "NAME",
            "Of a SavedModel, in place of its default");
  add_repeated(command, "--input-shape", options.model.input_shapes, "NAME=SIZE,SIZE",
               "An input's shape, with -1 for any size");
  add_number(command, "--seed", options.seed, int64_t{0}, INT64_MAX,
             "Of the new model's weights, and of the job");
  add_value(command, "-o,--output", options.output, "DIR",
            "The folder for job.toml and model.onnx, or a job file's name");
  command.add_flag("--force", options.force, "Replace files that exist");
}

}  // namespace shoal::launch
