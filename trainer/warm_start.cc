#include "trainer/warm_start.h"

#include <fmt/ranges.h>

#include "common/wording.h"
#include "ps/checkpoint/server_file.h"
#include "ps/errors.h"
#include "trainer/model/exporter_marks.h"
#include "trainer/step/schedule.h"
#include "worker/export/safetensors.h"

namespace shoal {
namespace {

std::vector<std::string> names_of(const std::vector<const ParameterPlan*>& plans) {
  std::vector<std::string> names;
  names.reserve(plans.size());
  for (const ParameterPlan* plan : plans) names.push_back(plan->name);
  return names;
}

void require_fit(const WarmSource& source, const WarmSource::Weights& weights,
                 const ParameterPlan& plan) {
  const auto fail = [&](const std::string& problem) {
    throw InputError("cannot warm-start from {}: '{}' {}", source.name, plan.name, problem);
  };
  const bool is_dynamic = plan.role == TensorRole::kDynamicTable;
  if (weights.keys && !is_dynamic) {
    fail("has a row for each hashed id there, but no hashed ids reach it in this job");
  }
  if (!is_floating(weights.values->dtype()))
    fail(fmt::format("is {} there", weights.values->dtype()));
  Shape theirs = weights.values->shape();
  if (is_dynamic && !theirs.empty()) theirs[0] = plan.data->row_count();
  if (theirs != plan.data->shape()) {
    fail(fmt::format("has shape {} there and {} in the model", to_string(weights.values->shape()),
                     to_string(plan.data->shape())));
  }
}

// An input keeps what was fitted for it if the job still makes it in the same way.
Recipe keep_fitted(const Recipe& fresh, const FeatureSpecs& typed, const WarmSource& source,
                   const Log& log) {
  if (!source.recipe) return fresh;
  const auto text = [](const Feature& feature) { return Recipe({feature}, {}, {}).to_json(); };
  std::vector<Feature> features = fresh.features();
  std::vector<std::string> kept;
  std::map<const Vocabulary*, std::shared_ptr<const Vocabulary>> replaced;
  for (Feature& feature : features) {
    for (const Feature& old : source.recipe->features()) {
      if (old.input.name != feature.input.name) continue;
      Feature refitted = old;
      refitted.input = feature.input;
      refitted.spec = feature.spec;
      // New libsvm files need not hold the index 0 that the old ones did.
      const auto entry = typed.find(feature.input.name);
      const bool is_guess = entry == typed.end() || !entry->second.first_index;
      if (is_guess && feature.spec.first_index != 0)
        refitted.spec.first_index = old.spec.first_index;
      if (text(refitted) != text(old)) {
        log.warn("input '{}' is made differently than in {}, so its weights may not suit it",
                 feature.input.name, source.name);
        continue;
      }
      if (feature.vocabulary) replaced.emplace(feature.vocabulary.get(), old.vocabulary);
      feature = old;
      kept.push_back(feature.input.name);
    }
  }
  // A new input that shares a table with a kept one must number the words alike.
  for (Feature& feature : features) {
    const auto old = replaced.find(feature.vocabulary.get());
    if (old != replaced.end()) feature.vocabulary = old->second;
  }
  log.info("  inputs that keep their fitted transforms: {}", first_of(kept));
  return {std::move(features), fresh.labels(), fresh.names()};
}

}  // namespace

WarmStart::WarmStart(const Job& job, const Graph& file, const TrainingModel& model)
    : typed_inputs_(job.data.inputs),
      model_(model),
      source_(WarmSource::open(job.warm_start.value())) {
  std::vector<std::string> offered;
  offered.reserve(source_.tensors.size());
  for (const auto& [name, weights] : source_.tensors) offered.push_back(name);
  for (const ParameterPlan& plan : model.tensors) {
    // Shapes, indices and the numbers in a model's code are part of its structure.
    if (plan.role == TensorRole::kFrozen &&
        (!is_floating(plan.data->dtype()) ||
         is_exporter_constant(file, *file.find_initializer(plan.name)))) {
      source_.tensors.erase(plan.name);
      continue;
    }
    source_.assume_shape(plan.name, plan.data->shape());
    const auto found = source_.tensors.find(plan.name);
    if (found != source_.tensors.end()) require_fit(source_, found->second, plan);
    // Numbered rows say nothing about hashed ids.
    const bool is_loaded = found != source_.tensors.end() &&
                           (plan.role != TensorRole::kDynamicTable || found->second.keys);
    (is_loaded ? loaded_ : fresh_).push_back(&plan);
  }
  if (loaded_.empty()) {
    throw InputError("cannot warm-start from {}: no tensor matches by name. It has {}; {} has {}",
                     source_.name, first_of(offered), file.source, first_of(names_of(fresh_)));
  }
}

const WarmSource::Weights* WarmStart::match(const std::string& name) const {
  const bool is_loaded = std::ranges::count(loaded_, name, &ParameterPlan::name) > 0;
  return is_loaded ? &source_.tensors.at(name) : nullptr;
}

const ps::ParameterConfig* WarmStart::saved_config(const ps::ParameterConfig& config) const {
  const WarmSource::Weights* weights = match(config.name);
  if (weights == nullptr || !weights->saved_as) return nullptr;
  const ps::ParameterConfig& saved = source_.checkpoint->manifest().parameters[*weights->saved_as];
  return saved.kind == config.kind ? &saved : nullptr;
}

bool WarmStart::keeps_slots(const ps::ParameterConfig& config) const {
  const ps::ParameterConfig* saved = saved_config(config);
  return saved != nullptr && ps::has_same_slots(*saved, config);
}

void WarmStart::supply(int id, const ps::Placement& placement,
                       const ps::ShardVisitor& write) const {
  const ps::ParameterConfig& config = model_.configs[id];
  const ps::ShardSet all = ps::ShardSet().set();
  if (saved_config(config) != nullptr) {
    source_.checkpoint->read_shards(config.name, placement, all, keeps_slots(config), write);
  } else if (const WarmSource::Weights* weights = match(config.name)) {
    ps::deal_rows({{weights->values}, weights->keys}, config, placement, all, write);
  } else if (config.kind != ps::ParameterKind::kDynamicTable) {
    ps::deal_rows({{model_.parameters[id].data}}, config, placement, all, write);
  }
}

void WarmStart::write_checkpoint(const RunFiles& run, const Dataset& dataset) const {
  ps::Contents contents{.parameters = model_.configs};
  for (ps::ParameterConfig& config : contents.parameters) {
    ps::ParameterState& state = contents.states.emplace_back();
    if (saved_config(config) == nullptr) continue;
    // The version goes on in any case, because rows' ages count in it.
    state = source_.checkpoint->manifest().states[*match(config.name)->saved_as];
    config.table.max_age = saved_config(config)->table.max_age;
    if (!keeps_slots(config)) state.optimizer_steps = 0;
  }
  const ps::Layout layout(model_.configs);
  ps::PendingCheckpoint pending(run.warm_start(), /*servers=*/1);
  ps::write_server_file(
      pending.order(0).file, contents, /*base=*/0, [&](int id, const ps::ShardVisitor& write) {
        try {
          supply(id, layout.placement(id), write);
        } catch (const ps::NonFiniteError&) {
          throw InputError("'{}' holds a non-finite value", layout.config(id).name);
        }
      });
  pending.commit(0, Progress{.data_fingerprint = dataset.fingerprint()}.to_json());
}

void WarmStart::report(const Log& log) const {
  std::vector<std::string> with_slots;
  std::vector<std::string> weights_only;
  for (const ParameterPlan* plan : loaded_) {
    const auto config = std::ranges::find(model_.configs, plan->name, &ps::ParameterConfig::name);
    const TensorSourcePtr& keys = match(plan->name)->keys;
    (config != model_.configs.end() && keeps_slots(*config) ? with_slots : weights_only)
        .push_back(keys ? fmt::format("{} ({} rows)", plan->name, keys->size()) : plan->name);
  }
  std::vector<std::string> unused;
  for (const auto& [name, weights] : source_.tensors) {
    if (match(name) == nullptr) unused.push_back(name);
  }
  log.info("warm start from {}:", source_.name);
  if (!with_slots.empty()) log.info("  loaded with optimizer state: {}", first_of(with_slots));
  if (!weights_only.empty()) log.info("  loaded, weights only: {}", first_of(weights_only));
  log.info("  starting fresh: {}", first_of(names_of(fresh_)));
  log.info("  unused: {}", first_of(unused));
  for (const ParameterPlan* plan : fresh_) {
    if (!source_.tensors.contains(plan->name)) continue;
    log.warn("table '{0}' starts empty: hashed ids reach it, and {1} has no keys for its rows",
             plan->name, source_.name);
  }
  std::vector<std::string> rescaled;
  for (const ps::ParameterConfig& config : model_.configs) {
    if (config.optimizer.kind == OptimizerKind::kFtrl && match(config.name) != nullptr &&
        (!keeps_slots(config) || saved_config(config)->optimizer.lr != config.optimizer.lr)) {
      rescaled.push_back(config.name);
    }
  }
  if (rescaled.empty()) return;
  log.warn(
      "ftrl works weights out from its own state and rate, so its first update loses or "
      "rescales what was loaded into: {}",
      first_of(rescaled));
}

void WarmStart::write(const RunFiles& run, const Dataset& dataset, const Log& log) const {
  report(log);
  Graph kept;
  store_recipe(kept, keep_fitted(dataset.recipe(), typed_inputs_, source_, log));
  try {
    for (const ParameterPlan* plan : loaded_) {
      if (plan->role != TensorRole::kFrozen) continue;
      TensorSourcePtr values = match(plan->name)->values;
      const DType dtype = plan->data->dtype();
      if (values->dtype() != dtype) values = in_memory(values->load().cast(dtype));
      kept.initializers.push_back({plan->name, values});
    }
    make_directories(run.warm_start());
    export_safetensors(kept, run.kept_tensors());
    // Last, because it marks the warm start as complete.
    write_checkpoint(run, dataset);
  } catch (const InputError& error) {
    forget_warm_start(run);
    throw InputError("cannot warm-start from {}: {}", source_.name, error.what());
  }
}

void require_apart(const Path& source, const RunFiles& run) {
  std::error_code missing;
  const Path real = std::filesystem::canonical(source, missing);
  bool is_own = std::filesystem::equivalent(real, run.folder, missing);
  for (Path path = real; path.has_relative_path(); path = path.parent_path()) {
    for (const Path& own : {run.model(), run.graph(), run.checkpoints(), run.warm_start()}) {
      is_own |= std::filesystem::equivalent(path, own, missing);
    }
  }
  if (is_own) {
    throw InputError(
        "--warm-start {} would be overwritten by a job in {}: choose another folder with --output",
        source.string(), run.folder.string());
  }
}

void apply_kept_tensors(const RunFiles& run, Graph& graph) {
  if (!std::filesystem::exists(run.kept_tensors())) return;
  for (const Initializer& kept : load_weights(run.kept_tensors()).initializers) {
    const auto own = std::ranges::find(graph.initializers, kept.name, &Initializer::name);
    if (own == graph.initializers.end() || own->data->shape() != kept.data->shape() ||
        own->data->dtype() != kept.data->dtype()) {
      throw InputError("{} has no place for '{}' {} of {}", graph.source, kept.name,
                       to_string(kept.data->shape()), run.kept_tensors().string());
    }
    own->data = kept.data;
  }
}

void apply_kept_recipe(const RunFiles& run) {
  if (!std::filesystem::exists(run.kept_tensors())) return;
  if (const auto recipe = stored_recipe(load_weights(run.kept_tensors()))) {
    replace_recipe(run.data_cache(), *recipe);
  }
}

std::optional<Path> warm_checkpoint(const RunFiles& run) {
  if (!std::filesystem::exists(run.kept_tensors())) return std::nullopt;
  return ps::latest_checkpoint(run.warm_start());
}

void drop_warm_checkpoint(const RunFiles& run) {
  if (std::filesystem::exists(run.kept_tensors())) ps::keep_latest_checkpoints(run.warm_start(), 0);
}

void forget_warm_start(const RunFiles& run) {
  if (!std::filesystem::exists(run.kept_tensors())) return;
  drop_warm_checkpoint(run);
  std::filesystem::remove_all(run.data_cache());  // It may hold the source's recipe.
  std::filesystem::remove(run.kept_tensors());
  std::error_code not_empty;
  std::filesystem::remove(run.warm_start(), not_empty);
}

}  // namespace shoal
