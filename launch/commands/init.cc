#include "launch/commands/init.h"

#include <fnmatch.h>

#include <cstdio>
#include <ranges>

#include "launch/commands/arguments.h"
#include "launch/init/job_text.h"
#include "launch/init/model_match.h"
#include "launch/init/model_output.h"
#include "launch/init/odd_labels.h"
#include "trainer/data/column_request.h"
#include "trainer/model/batch_probe.h"
#include "trainer/run_files.h"
#include "worker/export/onnx.h"
#include "worker/features/text.h"
#include "worker/graph/dynamic_table.h"
#include "worker/graph/passes.h"
#include "worker/lower/lower.h"

namespace shoal::launch {
namespace {

constexpr init::Architecture kDefaultArchitecture = init::Architecture::kDeepFm;

// Where the new files go, as the user would type it.
struct InitPaths {
  explicit InitPaths(const Path& output)
      : job((output.extension() == ".toml" ? output : output / "job.toml").lexically_normal()),
        model(job.parent_path() / "model.onnx"),
        folder(std::filesystem::weakly_canonical(std::filesystem::absolute(job).parent_path())) {}

  // Relative, unless the two have no folder in common, and so would not move together.
  Path from_job(const Path& path) const {
    const Path whole = std::filesystem::absolute(path);
    const Path real = std::filesystem::weakly_canonical(whole.parent_path()) / whole.filename();
    const auto top = [](const Path& it) { return *(it.relative_path() / "").begin(); };
    const bool are_near = folder == folder.root_path() || top(real) == top(folder);
    return are_near ? real.lexically_proximate(folder) : real;
  }

  Path job;
  Path model;
  Path folder;
};

// None for the user's own model.
std::optional<init::Architecture> architecture_of(const InitOptions& options) {
  const Path& model = options.model.path;
  if (!options.architecture.empty()) {
    if (!model.empty()) throw InputError("--architecture is for a new model: leave out --model");
    if (const auto named = init::parse_architecture(options.architecture)) return named;
    throw InputError("--architecture {}: it must be logistic, deepfm, dcn or dlrm",
                     options.architecture);
  }
  if (model.empty()) return kDefaultArchitecture;
  std::error_code unreadable;
  // A folder of that name may be no more than the -o of an earlier call.
  const bool is_model = std::filesystem::exists(model, unreadable) &&
                        (is_in_model_format(model) || has_run_graph({model}));
  return is_model ? std::nullopt : init::parse_architecture(model.string());
}

void require_room(const Path& file, const InitOptions& options) {
  require_other_file(file, {options.data, options.eval.value_or(""), options.model.path});
  std::error_code unreadable;
  if (std::filesystem::is_directory(file, unreadable)) {
    throw InputError("{} is a folder: choose another place with -o", file.string());
  }
  if (options.force ||
      !std::filesystem::exists(std::filesystem::symlink_status(file, unreadable))) {
    return;
  }
  throw InputError("{} already exists: pass --force to replace it, or choose a folder with -o",
                   file.string());
}

void require_usable_folder(const InitPaths& paths, const InitOptions& options) {
  const std::string job = paths.folder / paths.job.filename();
  for (const Path& data : {options.data, options.eval.value_or(options.data)}) {
    const Path real = std::filesystem::weakly_canonical(std::filesystem::absolute(data));
    if (job.starts_with((real / "").string()) ||
        ::fnmatch(real.c_str(), job.c_str(), FNM_PATHNAME) == 0) {
      throw InputError("{} would count as data in {}: choose another folder with -o",
                       paths.job.string(), data.string());
    }
  }
  for (Path folder = paths.folder; !std::filesystem::is_directory(folder);
       folder = folder.parent_path()) {
    if (!std::filesystem::exists(folder)) continue;
    throw InputError("{} is not a folder: choose another place with -o", folder.string());
  }
}

init::DataSource source_of(const InitOptions& options) {
  std::vector<std::string> names;
  for (const auto name : std::views::split(options.names, ',')) {
    names.emplace_back(trimmed({name.begin(), name.end()}));
  }
  return {
      {options.data}, expand_ranges(names), options.label, options.ignored, options.max_bad_rows};
}

// A libsvm file is only as wide as its largest index.
void widen_for_eval(std::vector<init::ColumnProfile>& columns, const init::Sample& eval) {
  for (init::ColumnProfile& column : columns) {
    const auto other = std::ranges::find(eval.columns, column.name, &init::SampledColumn::name);
    if (column.is_sparse && other != eval.columns.end() && other->width() > column.width()) {
      column.row_shape = other->row_shape;
    }
  }
}

void require_eval_columns(const init::JobDraft& draft, const init::Sample& eval, const Path& path) {
  std::vector<std::string> present = eval.labels.columns;
  present.reserve(present.size() + eval.columns.size());
  for (const init::SampledColumn& column : eval.columns) present.push_back(column.name);
  for (const init::InputPlan& input : draft.inputs) {
    for (const std::string& name : input.spec.columns) {
      data::ColumnRequest::find({name, "the model"}, present, path);
    }
  }
}

Graph read_own_model(const InitOptions& flags, init::JobDraft& draft, const Log& log) {
  draft.output = flags.model_output;
  ImportOptions options = import_options(flags.model);
  if (!draft.output.empty()) options.fetch = {draft.output};
  Graph model = load_model(flags.model.path, options);
  if (!dynamic_table_keys(model).empty()) {
    throw InputError(
        "{} is already trained, with hashed ids. Pass the model that it was trained from, and give "
        "this one to shoal train --warm-start",
        model.source);
  }
  const std::string output = draft.output.empty() ? init::choose_output(model, log) : draft.output;
  if (model.outputs.size() > 1) draft.output = output;
  draft.signature = options.signature;
  draft.input_shapes = options.input_shapes;
  model = select_outputs(std::move(model), {output});
  require_supported_ops(model);
  return with_free_batch_size(std::move(model));
}

void count_unlabelled_rows(const init::LabelTally& labels, init::JobDraft& draft, const Log& log) {
  if (labels.rows_with_gaps == 0) return;
  draft.unlabelled_rows += labels.rows_with_gaps;
  log.warn("{} {} no label, first at {}; the job sets data.max_bad_rows to skip {}",
           labels.rows_with_gaps, labels.rows_with_gaps == 1 ? "row has" : "rows have",
           labels.first_gap, labels.rows_with_gaps == 1 ? "it" : "them");
}

std::vector<init::InputPlan> matched_inputs(Graph model, const init::LabelTally& labels,
                                            std::vector<init::ColumnProfile>& columns,
                                            const Log& log) {
  const std::optional<init::InputPlan> label = init::find_label_input(model, labels);
  if (label)
    std::erase_if(model.inputs, [&](const ValueInfo& it) { return it.name == label->name; });
  std::vector<init::InputPlan> inputs = init::match_inputs(model, columns, log);
  if (label) inputs.push_back(*label);
  return inputs;
}

bool makes_ids(const init::InputPlan& input) {
  return input.spec.transform == Transform::kHash || input.spec.transform == Transform::kVocabulary;
}

void warn_of_boolean_ids(const init::JobDraft& draft, const Log& log) {
  for (const init::InputPlan& input : draft.inputs | std::views::filter(makes_ids)) {
    for (const init::ColumnProfile& column : draft.columns) {
      if (!column.is_boolean || std::ranges::count(input.spec.columns, column.name) == 0) continue;
      log.warn(
          "input '{}' takes column {} as ids, so 'True', 'TRUE' and 'true' differ: write them the "
          "same way for training and prediction",
          input.name, in_quotes(column.name));
    }
  }
}

// Which words make a row a bad one is known only now that the inputs are.
void drop_skipped_labels(init::DataSource source, const init::JobDraft& draft,
                         init::Sample& sample) {
  if (source.max_bad_rows == 0) return;
  for (const init::InputPlan& input : draft.inputs) {
    if (makes_ids(input) || input.spec.length) continue;
    std::ranges::copy(input.spec.columns, std::back_inserter(source.number_columns));
  }
  if (!source.number_columns.empty()) sample = init::sample_data(source, Log());
}

struct RowCounts {
  int64_t labelled;
  int64_t sampled;
};

RowCounts look_at_data(const InitOptions& options, const std::optional<Graph>& own_model,
                       init::JobDraft& draft, const Log& log) {
  init::DataSource source = source_of(options);
  init::Sample sample = init::sample_data(source, log);
  const init::LabelTally& labels = sample.labels;
  // Before the warnings that the row's other cells would cause.
  if (options.max_bad_rows == 0) init::refuse_totals(labels);
  if (source.names.empty()) source.names = sample.assumed_names;
  draft.names = source.names;
  draft.label = labels.columns.size() == 1 ? labels.columns[0] : options.label;
  draft.columns =
      init::profile_columns(sample, {options.ids, options.numbers, options.max_bad_rows}, log);
  init::DataSource eval_source = source;
  std::optional<init::Sample> eval;
  if (options.eval) {
    eval_source.patterns = {*options.eval};
    eval_source.may_lack_ignored = true;
    eval = init::sample_data(eval_source, log);
    widen_for_eval(draft.columns, *eval);
  }
  draft.inputs = own_model ? init::inputs_as_made(*own_model, draft.columns, sample.rows)
                           : init::plan_inputs(draft.columns, sample.rows);
  const bool is_generated = !draft.inputs.empty();
  if (own_model && !is_generated) {
    draft.inputs = matched_inputs(*own_model, labels, draft.columns, log);
  }
  warn_of_boolean_ids(draft, log);
  drop_skipped_labels(source, draft, sample);
  init::refuse_totals(labels);
  count_unlabelled_rows(labels, draft, log);
  const init::TargetChoices choices{options.positive, options.loss};
  draft.target = own_model ? init::fit_target(*own_model, draft.inputs, labels, choices, log)
                           : init::choose_target(labels, choices, log);
  init::warn_of_odd_labels(labels, draft.target, log);
  if (is_generated) {
    draft.target.loss_weight = init::loss_weight_for(draft.target, labels);
  } else {
    init::warn_of_label_scale(draft.target, log);
  }
  if (eval && options.eval) {
    require_eval_columns(draft, *eval, *options.eval);
    drop_skipped_labels(eval_source, draft, *eval);
    init::refuse_totals(eval->labels);
    count_unlabelled_rows(eval->labels, draft, log);
    init::admit_eval_labels(draft.target, labels, eval->labels, /*may_grow=*/!own_model);
  }
  return {sample.rows - labels.rows_with_gaps, sample.sampled_rows};
}

std::string init_summary(const init::JobDraft& draft, const InitPaths& paths, RowCounts rows) {
  constexpr size_t kMostLines = 60;
  size_t width = in_quotes(draft.label).size();
  for (const auto& column : draft.columns) width = std::max(width, in_quotes(column.name).size());
  const auto line = [&](const std::string& name, std::string_view kind, const std::string& reason) {
    return fmt::format("  {:<{}}  {:<13}  {}\n", in_quotes(name), width, kind, reason);
  };
  std::string text =
      fmt::format("{} rows{}\n", rows.labelled,
                  rows.sampled < rows.labelled
                      ? fmt::format("; their columns, going by a sample of {}:", rows.sampled)
                      : ":");
  for (const auto& column : draft.columns | std::views::take(kMostLines)) {
    text += line(column.name, column.kind(), column.reason);
  }
  if (draft.columns.size() > kMostLines) {
    text += fmt::format("  and {} more columns, which the job file lists\n",
                        draft.columns.size() - kMostLines);
  }
  text += line(draft.label, "label", draft.target.reason);
  text += "wrote " + paths.job.string();
  if (draft.architecture) {
    text += fmt::format(" and {} ({})", paths.model.string(), *draft.architecture);
  }
  const Path run = paths.job.parent_path() / "runs" / paths.job.stem();
  return fmt::format("{}\nnext:\n  shoal train {}\n  shoal serve {}\n", text,
                     init::shell_word(paths.job.string()), init::shell_word(run.string()));
}

}  // namespace

void init_command(const InitOptions& options) {
  const Log log = Log::to_stderr();
  const InitPaths paths(options.output);
  init::JobDraft draft{.file_name = paths.job.filename().string(),
                       .architecture = architecture_of(options),
                       .train = paths.from_job(options.data),
                       .other_bad_rows = options.max_bad_rows,
                       .seed = static_cast<uint64_t>(options.seed)};
  if (options.eval) draft.eval = paths.from_job(*options.eval);
  draft.model = draft.architecture ? paths.model.filename() : paths.from_job(options.model.path);
  require_room(paths.job, options);
  require_usable_folder(paths, options);
  std::optional<Graph> model;
  if (draft.architecture) {
    if (!options.model_output.empty()) throw InputError("--model-output needs --model FILE");
    require_room(paths.model, options);
  } else {
    model = read_own_model(options, draft, log);
  }

  const RowCounts rows = look_at_data(options, model, draft, log);
  draft.training = init::plan_training(rows.labelled, options.eval.has_value(), draft.architecture);
  if (draft.architecture) {
    model = init::make_model(*draft.architecture, draft.inputs, draft.target, rows.labelled,
                             draft.seed);
    if (model->outputs.size() > 1) draft.output = model->outputs[0].name;
  }

  const std::string text = init::job_text(draft);
  make_directories(paths.folder);
  AtomicFile job(paths.job);
  job.file().write(text);
  if (model && draft.architecture) export_onnx(*model, paths.model);
  job.commit();
  std::fputs(init_summary(draft, paths, rows).c_str(), stdout);
}

}  // namespace shoal::launch
