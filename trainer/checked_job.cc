#include "trainer/checked_job.h"

#include <thread>

#include "ps/checkpoint/folder.h"
#include "trainer/data/arrivals.h"
#include "trainer/data/predict_reader.h"
#include "trainer/model/exporter_marks.h"
#include "trainer/model/id_flow.h"
#include "trainer/setup.h"

namespace shoal {
namespace {

// The label's shape follows from the output's, which may follow from the data's.
std::vector<ModelInput> with_known_dimensions(const DataRequest& request, const Path& cache) {
  const auto is_known = [](const ModelInput& input) {
    return std::ranges::count(input.shape, -1) == 0;
  };
  if (std::ranges::all_of(request.inputs, is_known)) return request.inputs;
  prepare_dataset(request, cache, IfChanged::kRebuild, {});
  std::vector<ModelInput> inputs = fitted_inputs(Dataset::open(cache).recipe());
  std::filesystem::remove_all(cache);
  return inputs;
}

bool have_rows(const std::vector<Path>& files, const Job& job) {
  const std::optional<std::string>& label = job.train.losses[0].label;
  return !label || PredictReader(files, Recipe({}, {}, job.data.names), {*label}, {}).read(1);
}

// The recipe is fitted to these.
std::vector<Path> first_files(const Job& job, bool waits, const Log& log) {
  Arrivals arrivals(job.data.train, {}, log);
  const auto late = std::chrono::steady_clock::now() + 2 * Arrivals::kSettlingTime;
  for (bool has_said = false;; std::this_thread::sleep_for(Arrivals::kPollInterval)) {
    std::vector<Path> files = arrivals.paths_of(arrivals.poll());
    if (!files.empty() && have_rows(files, job)) return files;
    if (std::chrono::steady_clock::now() > late && !std::exchange(has_said, true)) {
      if (!waits) {
        throw InputError("there are no rows to check yet in {}", job.data.train[0].string());
      }
      log.info("waiting for the first file in {}", job.data.train[0].string());
    }
  }
}

std::vector<Path> indexed_files(const RunFiles& run) {
  std::vector<Path> paths;
  for (const auto& [path, size] : Dataset::open(run.data_cache()).train_files())
    paths.push_back(path);
  return paths;
}

void warn_of_split_namespaces(const Graph& graph, const Recipe& recipe, const Log& log) {
  // For each table, the namespaces of each input that reaches it.
  std::map<std::string, std::map<std::string, std::set<std::string>>> tables;
  for (const Feature& feature : recipe.features()) {
    if (feature.spec.transform != Transform::kHash) continue;
    for (const std::string& table : trace_ids(graph, feature.input.name, true).tables) {
      for (const std::string& column : feature.spec.columns) {
        tables[table][feature.input.name].insert(feature.namespace_of(column));
      }
    }
  }
  for (const auto& [table, inputs] : tables) {
    const auto differing = std::ranges::find_if(
        inputs, [&](const auto& input) { return input.second != inputs.begin()->second; });
    if (differing == inputs.end()) continue;
    log.warn(
        "inputs '{}' and '{}' reach table '{}' under different namespaces, so equal ids get "
        "separate rows; give both the same `namespace` if they name the same things",
        inputs.begin()->first, differing->first, table);
  }
}

void warn_of_probabilities(const Graph& graph, const LossPlan& plan, const Log& log) {
  const Loss loss = plan.loss;
  std::string name = plan.output;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->outputs[0] != name) continue;
    if ((loss == Loss::kBinaryCrossEntropy && node->op == "Sigmoid") ||
        (loss == Loss::kCrossEntropy && node->op == "Softmax")) {
      log.warn(
          "the loss takes logits, but {} has already made probabilities of them; export the "
          "model without it",
          node->describe());
    }
    if (node->op != "Squeeze" && node->op != "Reshape" && node->op != "Identity") return;
    name = node->inputs[0];
  }
}

void report(const Job& job, const Graph& file, const TrainingModel& model, const Dataset& dataset,
            const Log& log) {
  log.info("tensors of {} (to keep one fixed, set parameters.NAME.kind = \"frozen\"):",
           file.source);
  for (const ParameterPlan& plan : model.tensors) log.info("  {}", plan.describe());
  if (const auto warning = lossy_export_warning(file)) log.warn("{}", *warning);
  warn_of_split_namespaces(file, dataset.recipe(), log);
  for (const LossPlan& plan : model.objective.losses)
    warn_of_probabilities(model.training, plan, log);
  if (model.probe.mixing.node && job.cluster.workers > 1 && !job.train.group_size) {
    log.warn(
        "{} mixes rows and sees one worker's slice of each batch, so the result depends on "
        "the number of workers; train.group_size fixes the rows that it sees",
        *model.probe.mixing.node);
  }
}

// Without the labels, which follow from the model.
DataRequest data_request(const Job& job, const Graph& file, const CheckedJob::Start& start,
                         const Log& log) {
  const Graph trained = select_trained_outputs(file, job.train);
  DataRequest request{.config = job.data, .inputs = model_inputs(file), .seed = job.train.seed};
  // An input that only other outputs read needs no column, unless the job describes it.
  std::erase_if(request.inputs, [&](const ModelInput& input) {
    return trained.find_input(input.name) == nullptr && !job.data.inputs.contains(input.name);
  });
  if (job.data.follow && !start.has_checkpoint) {
    request.config.train = start.goes_on ? indexed_files({job.output.dir})
                                         : first_files(job, start.waits_for_files, log);
  }
  return request;
}

}  // namespace

void check_run_folder(const Job& job, bool resume) {
  const RunFiles run{job.output.dir};
  if (job.warm_start) require_apart(*job.warm_start, run);
  const bool has_checkpoint = ps::latest_checkpoint(run.checkpoints()).has_value();
  if (has_checkpoint && !resume) {
    throw InputError(
        "{} already holds a run: pass --resume to go on with it, or choose another "
        "folder with --output",
        run.folder.string());
  }
  // A job that ended before its first checkpoint leaves nothing worth keeping.
  std::vector<Path> kept = {run.model()};
  if (!has_run_graph(run)) kept.insert(kept.end(), {run.graph(), run.metrics()});
  for (const Path& file : kept) {
    if (has_checkpoint || !std::filesystem::exists(file)) continue;
    throw InputError(
        "{} already holds {}, and no checkpoint to resume from: choose another folder with "
        "--output",
        run.folder.string(), file.filename().string());
  }
}

// Everything about the model is checked before the long pass over the data.
CheckedJob::CheckedJob(const Job& job, const Start& start, const RunFiles& scratch, const Log& log)
    : keeps_index(job.data.follow && start.has_checkpoint),
      file(read_job_model(job)),
      request(data_request(job, file, start, log)),
      model(file,
            keeps_index ? fitted_inputs(Dataset::open(scratch.data_cache()).recipe())
                        : with_known_dimensions(request, scratch.folder / "data-index.shapes"),
            job) {
  request.labels = model.objective.labels;
  if (job.warm_start && !start.goes_on) warm_start.emplace(job, file, model);
  const IfChanged if_changed = start.goes_on ? IfChanged::kRefuse : IfChanged::kRebuild;
  prepare_dataset(request, scratch.data_cache(), keeps_index ? IfChanged::kKeep : if_changed, log);
  report(job, file, model, Dataset::open(scratch.data_cache()), log);
}

}  // namespace shoal
