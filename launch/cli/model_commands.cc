#include "launch/cli/commands.h"
#include "launch/cli/flags.h"
#include "launch/cli/interruption.h"
#include "launch/commands/export.h"
#include "launch/commands/inspect.h"
#include "launch/commands/predict.h"
#include "launch/commands/run.h"

namespace shoal::launch {
namespace {

constexpr CommandHelp kPredictHelp{
    "predict", "Score raw rows with a trained model",
    R"(Applies the feature transforms that the model was trained with, and writes CSV: a header, then a line
for each row, in order. The values are the model's own, so one that gives logits is scored in logits.

Examples:
  shoal predict runs/job new.csv

  # Into a file, with each row's user beside its score
  shoal predict runs/job/model.onnx new.csv --keep user -o scores.csv)"};

void add_predict(CommandLine& line) {
  const auto [command, options] = line.add<PredictOptions>(kPredictHelp, [](const auto& given) {
    exit_on_signal({given.output.value_or(""), given.features.value_or("")});
    predict_command(given);
  });
  add_value(command, "-o,--output", options.output, "FILE",
            "The CSV file to write, in place of stdout");
  add_repeated(command, "--fetch", options.fetch, "OUTPUT", "Write this output");
  add_repeated(command, "--keep", options.keep, "COLUMN", "Copy this column of DATA");
  add_value(command, "--features", options.features, "FILE.npz",
            "Also write the transformed inputs");
  add_model(command, options.model);
  add_argument(command, "DATA", options.data, "The rows to score");
  add_device(command, options.device);
}

constexpr CommandHelp kRunHelp{
    "run", "Run a model on tensors",
    R"(Applies no feature transforms. The arrays that it reads are named as the model's inputs, and those
that it writes as its outputs, or as the --fetch names, which may be any values in the graph.

Examples:
  shoal run model.onnx --inputs inputs.npz -o outputs.npz

  # On a GPU, if there is one
  shoal run runs/job --inputs inputs.npz --device auto -o outputs.npz)"};

void add_run(CommandLine& line) {
  const auto [command, options] = line.add<RunOptions>(kRunHelp, [](const RunOptions& given) {
    exit_on_signal({given.output});
    run_command(given);
  });
  add_value(command, "--inputs", options.inputs, "FILE.npz", "The input tensors, by name");
  add_value(command, "-o,--output", options.output, "FILE.npz", "The file to write")->required();
  add_repeated(command, "--fetch", options.fetch, "NAME", "Write this tensor");
  add_value(command, "--seed", options.seed, "N", "Chooses the numbers that random ops draw");
  add_model(command, options.model);
  add_device(command, options.device);
}

constexpr CommandHelp kInspectHelp{
    "inspect", "Show a model's inputs, outputs, ops and parameters",
    R"(Also says what would be trained, which parameters are embedding tables, and what is unsupported.

Examples:
  shoal inspect model.onnx
  shoal inspect runs/job --json)"};

void add_inspect(CommandLine& line) {
  const auto [command, options] = line.add<InspectOptions>(kInspectHelp, [](const auto& given) {
    exit_on_signal();
    inspect_command(given);
  });
  command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--ops", options.ops,
                   "List each op of the file with its inputs, outputs and attributes");
  add_model(command, options.model);
  add_device(command, options.device);
}

constexpr CommandHelp kExportHelp{"export", "Write a model as ONNX, safetensors or .nb",
                                  R"(The name of the output chooses the format.

Examples:
  shoal export runs/job -o trained.onnx

  # The weights alone
  shoal export runs/job -o weights.safetensors

  # A new version, which `shoal serve models` takes up while it runs
  shoal export runs/job --repository models/clicks)"};

void add_export(CommandLine& line) {
  const auto [command, options] = line.add<ExportOptions>(kExportHelp, [](const auto& given) {
    exit_on_signal({given.output});
    export_command(given);
  });
  add_value(command, "-o,--output", options.output, "FILE",
            "FILE.onnx or FILE.safetensors; for a Paddle Lite model also FILE.nb or FOLDER/");
  add_value(command, "--repository", options.repository, "DIR/NAME",
            "Add a version to this model's folder");
  add_repeated(command, "--fetch", options.fetch, "OUTPUT", "Keep what this output needs");
  command.add_flag("--parameters", options.only_parameters,
                   "Write only the weights, as a Paddle Lite naive buffer");
  add_model(command, options.model);
}

constexpr CommandHelp kDevicesHelp{"devices", "List the usable devices, and why others are not",
                                   R"(The names that it prints are those that --device takes.

Examples:
  shoal devices)"};

void add_devices(CommandLine& line) {
  const auto [command, options] = line.add<OrtFlags>(kDevicesHelp, devices_command);
  add_ort(command, options);
}

}  // namespace

void add_model_commands(CommandLine& line) {
  add_predict(line);
  add_run(line);
  add_inspect(line);
  add_export(line);
  add_devices(line);
}

}  // namespace shoal::launch
