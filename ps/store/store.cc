#include "ps/store/store.h"

#include "common/error.h"
#include "ps/store/dense_blocks.h"
#include "ps/store/dynamic_table.h"
#include "ps/store/static_table.h"

namespace shoal::ps {
namespace {

constexpr size_t kReadTaskKeys = 4096;

std::unique_ptr<Parameter> make_parameter(const ParameterConfig& config, const Placement& placement,
                                          const ShardMap& owners, int server) {
  switch (config.kind) {
    case ParameterKind::kStaticTable:
      return std::make_unique<StaticTable>(config, placement, owners, server);
    case ParameterKind::kDynamicTable:
      return std::make_unique<DynamicTable>(config, placement);
    case ParameterKind::kDense:
      break;
  }
  return std::make_unique<DenseBlocks>(config, placement, owners, server);
}

void check_size(const ParameterConfig& config, size_t actual, size_t expected) {
  if (actual != expected) {
    throw Error("got {} values for '{}' instead of {}", actual, config.name, expected);
  }
}

}  // namespace

Store::Store(Layout layout, const ShardMap& owners, int server, int threads)
    : layout_(std::move(layout)),
      owners_(owners),
      server_(server),
      holds_all_(std::ranges::count(owners, server) == kShardCount),
      changed_at_(layout_.size(), -1),
      pool_(threads) {
  for (int id = 0; id < layout_.size(); ++id) {
    parameters_.push_back(
        make_parameter(layout_.config(id), layout_.placement(id), owners, server));
  }
}

void Store::check_keys(int parameter, std::span<const int64_t> keys) const {
  layout_.check_keys(parameter, keys);
  if (holds_all_) return;
  const Placement& placement = layout_.placement(parameter);
  for (const int64_t key : keys) {
    if (!holds(placement.shard_of(key))) {
      throw Error("key {} of '{}' is on another server", key, layout_.config(parameter).name);
    }
  }
}

void Store::check(const Gradient& gradient) const {
  check_keys(gradient.parameter, gradient.keys);
  const Parameter& parameter = *parameters_[gradient.parameter];
  check_size(parameter.config(), gradient.values.size(),
             parameter.value_count(gradient.keys.size()));
}

void Store::fill(int parameter, RowRange rows, std::span<const float> values) {
  const ParameterConfig& config = layout_.config(parameter);
  const Placement& placement = layout_.placement(parameter);
  if (rows.begin < 0 || rows.begin > rows.end || rows.end > placement.rows()) {
    throw Error("'{}' has no rows {} to {}", config.name, rows.begin, rows.end);
  }
  const std::vector<RowRange> runs = placement.runs_on(owners_, server_, rows);
  size_t held = 0;
  for (const RowRange& run : runs) held += run.size();
  check_size(config, values.size(), held * placement.width());
  for (const RowRange& run : runs) {
    parameters_[parameter]->fill(run, values.data());
    values = values.subspan(run.size() * placement.width());
  }
}

std::vector<net::Frame> Store::read(std::span<const int> parameters,
                                    std::span<const net::Frame> keys, ReadMode mode,
                                    bool previous_version) {
  struct Task {
    const Table* table;
    std::span<const int64_t> keys;
    bool before_update;
    float* out;
  };
  std::vector<Task> tasks;
  std::vector<net::Frame> frames;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::span<const int64_t> wanted = keys[i].as<int64_t>();
    check_keys(parameters[i], wanted);
    const Parameter& parameter = *parameters_[parameters[i]];
    const bool before_update = previous_version && changed_at_[parameters[i]] == version_;
    if (!parameter.config().is_table()) {
      frames.push_back(static_cast<const DenseBlocks&>(parameter).read(before_update));
      continue;
    }
    const auto& table = static_cast<const Table&>(parameter);
    const auto [frame, rows] = net::Frame::allocate<float>(table.value_count(wanted.size()));
    frames.push_back(frame);
    for (size_t first = 0; first < wanted.size(); first += kReadTaskKeys) {
      tasks.push_back({&table,
                       wanted.subspan(first, std::min(kReadTaskKeys, wanted.size() - first)),
                       before_update, &rows[table.value_count(first)]});
    }
  }
  pool_.run(tasks.size(), [&](size_t i) {
    tasks[i].table->read(tasks[i].keys, mode, tasks[i].before_update, tasks[i].out);
  });
  return frames;
}

void Store::commit(std::span<const Gradient> gradients) {
  struct Task {
    Parameter* parameter;
    size_t part;
    UpdateRule rule;
  };
  ++version_;
  ++optimizer_steps_;
  std::vector<std::vector<Slice>> slices(parameters_.size());
  for (const Gradient& gradient : gradients) {
    slices[gradient.parameter].push_back({gradient.keys, gradient.values});
  }
  std::vector<Task> tasks;
  for (size_t id = 0; id < parameters_.size(); ++id) {
    if (slices[id].empty()) continue;
    Parameter& parameter = *parameters_[id];
    changed_at_[id] = version_;
    const UpdateRule rule(parameter.config().optimizer, optimizer_steps_);
    const size_t parts = parameter.begin_update(slices[id], pool_.size());
    for (size_t part = 0; part < parts; ++part) tasks.push_back({&parameter, part, rule});
  }
  // The long tasks start first, and the short ones even out the threads.
  std::ranges::partition(tasks,
                         [](const Task& task) { return task.parameter->config().is_table(); });
  pool_.run(tasks.size(),
            [&](size_t i) { tasks[i].parameter->update(tasks[i].part, tasks[i].rule); });
}

void Store::abort() { ++version_; }

void Store::add_keys(int parameter, std::span<const int64_t> keys) {
  dynamic_cast<DynamicTable&>(*parameters_[parameter]).add_keys(keys);
}

void Store::resume_at(int64_t version, int64_t optimizer_steps) {
  version_ = version;
  optimizer_steps_ = optimizer_steps;
}

}  // namespace shoal::ps
