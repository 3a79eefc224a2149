#include "trainer/model/parameters.h"

#include <fnmatch.h>

#include <cmath>

#include "common/error.h"
#include "trainer/model/declared_tables.h"
#include "trainer/model/exporter_marks.h"
#include "trainer/model/id_flow.h"
#include "worker/graph/passes.h"

namespace shoal {
namespace {

bool matches(const ParameterOverride& entry, const std::string& name) {
  return entry.pattern == name || ::fnmatch(entry.pattern.c_str(), name.c_str(), 0) == 0;
}

ParameterOverride merged_overrides(const std::vector<ParameterOverride>& overrides,
                                   const std::string& name) {
  ParameterOverride merged;
  for (const ParameterOverride& entry : overrides) {
    if (!matches(entry, name)) continue;
    if (entry.kind) {
      merged.kind = entry.kind;
      merged.pattern = entry.pattern;
    }
    if (entry.optimizer) merged.optimizer = entry.optimizer;
    if (entry.init) merged.init = entry.init;
    if (entry.padding_idx) merged.padding_idx = entry.padding_idx;
    for (const auto& [option, value] : entry.table) merged.table[option] = value;
  }
  return merged;
}

// Dense, statistic or frozen; tables are found among the dense afterwards.
ParameterPlan first_plan(const Graph& graph, const Initializer& initializer,
                         ParameterOverride settings) {
  ParameterPlan plan{.name = initializer.name, .data = initializer.data};
  const auto norm = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return node.op == "BatchNormalization" && node.inputs.size() == 5 &&
           (node.inputs[3] == plan.name || node.inputs[4] == plan.name);
  });
  // A wildcard must not turn constants into weights.
  const bool is_forced = settings.kind && settings.pattern == plan.name;
  if (settings.kind == ParameterRole::kFrozen) {
    plan.reason = "by the job file";
  } else if (!is_forced && is_exporter_constant(graph, initializer)) {
    plan.reason = "exporter constant";
  } else if (plan.data->dtype() != DType::kFloat32 || plan.data->size() == 0) {
    plan.reason = plan.data->size() == 0 ? "empty" : format_as(plan.data->dtype());
  } else if (norm != graph.nodes.end()) {
    plan.reason = "running statistic";
    if (is_training_batch_norm(*norm)) plan.role = TensorRole::kStatistic;
  } else if (!is_forced && initializer.mark == InitializerMark::kBuffer) {
    plan.reason = "buffer";
  } else {
    plan.role = TensorRole::kDense;
  }
  if (!settings.padding_idx) settings.padding_idx = declared_padding_row(graph, initializer);
  plan.settings = std::move(settings);
  return plan;
}

// The values that cannot be computed before a step's weights have arrived.
std::set<std::string> late_values(const Graph& graph, const std::vector<ParameterPlan>& plans) {
  std::set<std::string> late;
  for (const ParameterPlan& plan : plans) {
    if (plan.role != TensorRole::kFrozen) late.insert(plan.name);
  }
  for (const Node& node : graph.nodes) {
    if (node.op == "Dropout" || is_training_batch_norm(node) ||
        std::ranges::any_of(node.inputs, [&](const auto& name) { return late.contains(name); })) {
      late.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return late;
}

// Why the tensor cannot be a table, or nothing if it can.
std::optional<std::string> table_obstacle(const Graph& graph, const ParameterPlan& plan,
                                          const std::set<std::string>& late) {
  if (plan.role != TensorRole::kDense) return fmt::format("it is frozen ({})", plan.reason);
  if (plan.settings.kind == ParameterRole::kDense) return "the job file makes it dense";
  if (plan.data->shape().empty()) return "it has no rows";
  if (std::ranges::count(graph.outputs, plan.name, &ValueInfo::name) > 0) return "it is an output";
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(node.inputs, plan.name) == 0) continue;
    if (!is_row_gather(node)) return fmt::format("{} reads all of it", node.describe());
    if (late.contains(node.inputs[1])) {
      return fmt::format("the ids of {} depend on trained weights or dropout", node.describe());
    }
  }
  return std::nullopt;
}

std::set<std::string> hashed_tables(const Graph& graph, const std::set<std::string>& inputs) {
  std::set<std::string> tables;
  for (const std::string& input : inputs) {
    const IdFlow flow = trace_ids(graph, input, true);
    if (flow.computation != nullptr) {
      throw InputError(
          "{}: {} computes with the hashed input '{}'. Hashed ids are any 64-bit numbers, and may "
          "only be reshaped, selected, tested for equality (as in ids != 0) and looked up",
          graph.source, flow.computation->describe(), input);
    }
    tables.insert(flow.tables.begin(), flow.tables.end());
  }
  return tables;
}

bool suits_static_tables(std::string_view option) { return option == "storage"; }

// A wildcard may also match tensors that an option means nothing to.
bool takes_option(const ParameterPlan& plan, std::string_view option) {
  return suits_static_tables(option) ? plan.is_table() : plan.role == TensorRole::kDynamicTable;
}

void check_override(const ParameterOverride& entry, const std::vector<ParameterPlan>& plans) {
  const auto require = [&](bool is_set, std::string_view needed, auto has_role) {
    if (is_set && std::ranges::none_of(plans, [&](const ParameterPlan& plan) {
          return matches(entry, plan.name) && has_role(plan);
        })) {
      throw InputError("parameters.\"{}\" matches no {}; `shoal inspect` lists the model's tensors",
                       entry.pattern, needed);
    }
  };
  require(true, "tensor", [](const auto&) { return true; });
  require(entry.init.has_value(), "table with hashed ids, which `init` needs",
          [](const auto& plan) { return plan.role == TensorRole::kDynamicTable; });
  require(entry.padding_idx.has_value(), "static table, which `padding_idx` needs",
          [](const auto& plan) { return plan.role == TensorRole::kStaticTable; });
  for (const auto& [option, value] : entry.table) {
    require(true,
            fmt::format("table{}, which `{}` needs",
                        suits_static_tables(option) ? "" : " with hashed ids", option),
            [&](const auto& plan) { return takes_option(plan, option); });
  }
}

// The mean and deviation of the first million or so numbers.
ps::RowInit like_rows_of(const TensorSource& table) {
  const int64_t width = table.size() / table.row_count();
  const Tensor sample(DType::kFloat32,
                      {std::clamp<int64_t>((1 << 20) / width, 1, table.row_count()), width});
  table.read_rows(0, sample.bytes());
  const auto count = static_cast<double>(sample.size());
  double mean = 0;
  double variance = 0;
  for (const float value : sample.values<float>()) mean += value / count;
  for (const float value : sample.values<float>())
    variance += (value - mean) * (value - mean) / count;
  return ps::RowInit::normal(mean, std::sqrt(variance));
}

}  // namespace

std::string_view ParameterPlan::kind() const {
  return is_table() ? "table" : is_trained() ? "dense" : "frozen";
}

std::string ParameterPlan::describe() const {
  std::string note = reason;
  if (role == TensorRole::kStatistic) note += ", averaged over batches";
  if (role == TensorRole::kDynamicTable) note = "dynamic: a row for each hashed id";
  return fmt::format("{:<6}  {} {}{}", kind(), name, to_string(data->shape()),
                     note.empty() ? "" : fmt::format(" ({})", note));
}

std::vector<ParameterPlan> plan_parameters(const Graph& graph,
                                           const std::set<std::string>& hashed_inputs,
                                           const std::vector<ParameterOverride>& overrides) {
  std::vector<ParameterPlan> plans;
  plans.reserve(graph.initializers.size());
  for (const Initializer& initializer : graph.initializers) {
    plans.push_back(first_plan(graph, initializer, merged_overrides(overrides, initializer.name)));
  }
  const std::set<std::string> late = late_values(graph, plans);
  const std::set<std::string> hashed = hashed_tables(graph, hashed_inputs);
  for (ParameterPlan& plan : plans) {
    const std::optional<std::string> obstacle = table_obstacle(graph, plan, late);
    const bool is_hashed = hashed.contains(plan.name);
    if (!obstacle) {
      plan.role = is_hashed ? TensorRole::kDynamicTable : TensorRole::kStaticTable;
    } else if (is_hashed || (plan.is_trained() && plan.settings.kind == ParameterRole::kTable)) {
      throw InputError("{}: '{}' must be a table, {}, but {}", graph.source, plan.name,
                       is_hashed ? "because hashed ids reach it" : "as the job file says",
                       *obstacle);
    }
  }
  for (const ParameterOverride& entry : overrides) check_override(entry, plans);
  return plans;
}

ps::ParameterConfig server_config(const ParameterPlan& plan, const TrainConfig& train) {
  ps::ParameterConfig config{.name = plan.name,
                             .shape = plan.data->shape(),
                             .optimizer = plan.settings.optimizer.value_or(train.optimizer)};
  if (plan.role == TensorRole::kStatistic) config.optimizer = assign_optimizer();
  if (plan.role == TensorRole::kStaticTable) {
    config.kind = ps::ParameterKind::kStaticTable;
    config.padding_row = plan.settings.padding_idx;
  }
  if (plan.role == TensorRole::kDynamicTable) {
    config.kind = ps::ParameterKind::kDynamicTable;
    config.init = plan.settings.init ? *plan.settings.init : like_rows_of(*plan.data);
    config.seed = train.seed;
  }
  ps::NamedTableOptions options = plan.settings.table;
  std::erase_if(options, [&](const auto& option) { return !takes_option(plan, option.first); });
  config.table = ps::make_table_options(options);
  ps::validate(config);
  return config;
}

}  // namespace shoal
