#include "ps/store/store.h"

#include <cmath>

#include "ps/errors.h"
#include "ps/store/dense_blocks.h"
#include "ps/store/dynamic_table.h"
#include "ps/store/request_checks.h"
#include "ps/store/static_table.h"
#include "ps/store/update.h"

namespace shoal::ps {

struct Baseline {
  std::vector<Mark> marks;  // By parameter.
};

namespace {

constexpr size_t kReadTaskKeys = 2048;

// Where the read task that starts at row or bag `first` ends.
size_t end_of_task(const Selection& selection, size_t first) {
  const std::span<const int64_t> offsets = selection.offsets.as<int64_t>();
  const size_t last = std::min(first + kReadTaskKeys, selected_rows(selection));
  if (offsets.empty()) return last;
  const auto* end =
      std::lower_bound(&offsets[first], &offsets[last], offsets[first] + int64_t{kReadTaskKeys});
  return end - offsets.data();
}

void check_options(const Change& change) {
  const auto check = [](std::string_view name, double value) {
    if (!(value >= 0 && value <= 1e38)) {
      throw InputError("{} must be finite and not negative, got {}", name, value);
    }
  };
  check("a gradient's scale", change.scale);
  check("clip_norm", change.clip_norm);
  for (const auto& [parameter, rate] : change.rates) check("a learning rate", rate);
}

}  // namespace

Store::Store(const ShardMap& owners, int server, const StoreOptions& options)
    : owners_(owners),
      server_(server),
      allocator_(options.allocator),
      gate_(std::make_shared<Gate>()),
      budget_(options.available_memory),
      pool_(options.threads) {
  for (int shard = 0; shard < kShardCount; ++shard) held_[shard] = owners[shard] == server;
}

Store::~Store() = default;

Parameter& Store::at(int parameter) const {
  layout_.config(parameter);
  return *parameters_[parameter];
}

const ParameterState& Store::state(int parameter) const { return at(parameter).state(); }

int64_t Store::row_count(int parameter) const { return at(parameter).row_count(); }

int64_t Store::bytes(int parameter) const {
  const auto inside = gate_->enter();
  return at(parameter).bytes();
}

int64_t Store::bytes() const {
  const auto inside = gate_->enter();
  int64_t total = 0;
  for (const auto& parameter : parameters_) total += parameter->bytes();
  return total;
}

void Store::check_shard(int shard) const {
  if (shard < 0 || shard >= kShardCount || !holds(shard)) {
    throw InputError("server {} does not hold shard {}", server_, shard);
  }
}

std::vector<int64_t> Store::keys(int parameter, int shard) const {
  const Parameter& table = at(parameter);
  if (!table.config().is_table()) {
    throw ShapeError("'{}' is dense and has no keys", table.config().name);
  }
  check_shard(shard);
  return static_cast<const Table&>(table).keys(shard);
}

void Store::require_memory(const ParameterConfig& config, int64_t wanted) {
  if (wanted == 0) return;
  const int64_t used = bytes();
  const int64_t granted = budget_.grant(used, wanted);
  if (granted == wanted) return;
  throw TableFullError(
      "server {} is out of memory: '{}' needs {} more bytes, but beside the {} in use there is "
      "room for {}",
      server_, config.name, wanted, used, granted);
}

std::shared_ptr<Parameter> Store::make(const ParameterConfig& config, const Placement& placement) {
  if (config.kind == ParameterKind::kDynamicTable) {
    return std::make_shared<DynamicTable>(config, placement);
  }
  int64_t rows = 0;
  for (int shard = 0; shard < kShardCount; ++shard) {
    if (holds(shard)) rows += placement.rows_before(shard, placement.rows());
  }
  const int64_t wanted =
      config.is_table() ? rows * record_bytes(config) : DenseBlocks::bytes_for(config, rows);
  require_memory(config, wanted);
  try {
    if (config.is_table()) return std::make_shared<StaticTable>(config, placement, held_);
    return std::make_shared<DenseBlocks>(config, placement, owners_, server_, allocator_);
  } catch (const std::bad_alloc&) {
    throw TableFullError("server {} has no memory for the {} bytes of '{}'", server_, wanted,
                         config.name);
  }
}

int Store::add(ParameterConfig config) {
  const int id = layout_.add(std::move(config));
  try {
    parameters_.push_back(make(layout_.config(id), layout_.placement(id)));
  } catch (...) {
    layout_.remove_last();
    throw;
  }
  changed_at_.push_back(-1);
  return id;
}

void Store::remove_last() {
  layout_.remove_last();
  parameters_.pop_back();
  changed_at_.pop_back();
}

void Store::clear(int parameter) {
  const Parameter& old = at(parameter);
  parameters_[parameter] = make(old.config(), old.placement());
  changed_at_[parameter] = -1;
}

void Store::fill(int parameter, RowRange rows, std::span<const float> values, int buffer) {
  Parameter& target = at(parameter);
  const ParameterConfig& config = target.config();
  if (rows.begin < 0 || rows.begin > rows.end || rows.end > target.placement().rows()) {
    throw ShapeError("'{}' has no rows {} to {}", config.name, rows.begin, rows.end);
  }
  if (buffer < kValueBuffer) throw NotFoundError("'{}' has no plane {}", config.name, buffer);
  const int64_t width = buffer_width(config, buffer);
  const std::vector<RowRange> runs = target.placement().runs_on(owners_, server_, rows);
  size_t held = 0;
  for (const RowRange& run : runs) held += run.size();
  check_value_count(config, values.size(), held * width);
  const auto inside = gate_->enter();
  target.forget_marks();
  for (const RowRange& run : runs) {
    target.fill(run, values.data(), buffer);
    values = values.subspan(run.size() * width);
  }
}

std::vector<net::Frame> Store::read(std::span<const Selection> selections, ReadMode mode,
                                    bool previous_version) {
  struct Task {
    const Selection* selection;
    size_t first;
    size_t last;
    bool before_update;
    float* out;
  };
  std::vector<Task> tasks;
  std::vector<net::Frame> frames;
  frames.reserve(selections.size());
  for (const Selection& selection : selections) {
    check(selection);
    const Parameter& parameter = *parameters_[selection.parameter];
    const bool before_update = previous_version && changed_at_[selection.parameter] == version_;
    if (before_update && !parameter.keeps_previous()) {
      throw InputError("the previous version of '{}' was not kept", parameter.config().name);
    }
    if (before_update && selection.buffer != kValueBuffer) {
      throw InputError("only the value of '{}' has a previous version", parameter.config().name);
    }
    if (!parameter.config().is_table()) {
      frames.push_back(
          static_cast<const DenseBlocks&>(parameter).read(selection.buffer, before_update));
      continue;
    }
    const auto [frame, out] = net::Frame::allocate<float>(value_count(selection), allocator_);
    frames.push_back(frame);
    if (selection.buffer == kIdleMomentumBuffer) {
      std::ranges::fill(out, 0.0F);
    } else if (selection.buffer == kGradientBuffer) {
      static_cast<const Table&>(parameter).read_gradient(selection.keys.as<int64_t>(), out.data());
    } else {
      for (size_t first = 0; first < selected_rows(selection); first = tasks.back().last) {
        tasks.push_back(
            {&selection, first, end_of_task(selection, first), before_update, out.data()});
      }
    }
  }
  pool_.run(tasks.size(), [&](size_t i) {
    const auto& [selection, first, last, before_update, out] = tasks[i];
    static_cast<const Table&>(*parameters_[selection->parameter])
        .read(*selection, first, last, mode, before_update, out);
  });
  return frames;
}

size_t Store::value_count(const Selection& selection) const {
  const Parameter& parameter = at(selection.parameter);
  if (!parameter.config().is_table()) return parameter.row_count();
  return selected_rows(selection) * buffer_width(parameter.config(), selection.buffer);
}

void Store::check(const Selection& selection) const { check_selection(layout_, held_, selection); }

void Store::check_values(const Slice& slice) const {
  check(slice.of);
  check_value_count(layout_.config(slice.of.parameter), slice.values.as<float>().size(),
                    value_count(slice.of));
}

void Store::check_gradient(const Slice& gradient) const {
  check_values(gradient);
  if (gradient.of.buffer != kValueBuffer) {
    throw InputError("only the value of '{}' has a gradient",
                     layout_.config(gradient.of.parameter).name);
  }
}

void Store::check_assignment(const Slice& assignment) const {
  check_values(assignment);
  const Selection& selection = assignment.of;
  const ParameterConfig& config = layout_.config(selection.parameter);
  if (selection.buffer == kIdleMomentumBuffer) {
    throw NotFoundError("'{}' keeps no momentum, because its optimizer's is 0", config.name);
  }
  if (selection.offsets.size() > 0) throw ShapeError("bags of '{}' cannot be set", config.name);
  const std::optional<int64_t> padding = padding_key(config);
  if (config.kind == ParameterKind::kDynamicTable && padding &&
      std::ranges::count(selection.keys.as<int64_t>(), *padding) > 0) {
    throw ShapeError("key {} of '{}' is padding, and cannot be set", *padding, config.name);
  }
}

void Store::make_room(Update& update) {
  const auto measure = [&] {
    const auto inside = gate_->enter();
    return update.most_growth();
  };
  const auto fits = [&](const Update::Growth& growth) {
    const int64_t wanted = growth.bytes + growth.image_bytes;
    return wanted == 0 || budget_.grant(bytes(), wanted) == wanted;
  };
  if (fits(measure())) return;
  // That took every key for a new one.
  update.prepare();
  const Update::Growth growth = measure();
  if (fits(growth)) return;
  if (growth.image_bytes > 0) {
    const auto inside = gate_->enter();
    update.give_up_snapshots();
  }
  if (growth.largest != nullptr) require_memory(growth.largest->config(), growth.bytes);
}

void Store::begin(Change change) {
  cancel();
  check_options(change);
  for (const Slice& gradient : change.gradients) check_gradient(gradient);
  for (const Slice& assignment : change.assignments) check_assignment(assignment);
  for (const int parameter : change.stepped) at(parameter);
  std::unique_ptr<Update> update;
  try {
    const auto inside = gate_->enter();
    update = std::make_unique<Update>(std::move(change), parameters_, pool_);
  } catch (const std::bad_alloc&) {
    throw TableFullError("server {} has no memory for the rows that a step may add", server_);
  }
  make_room(*update);
  update_ = std::move(update);
}

bool Store::needs_tally() const { return update_->needs_tally(); }

// In these two the update is out of its place while it may throw, so that an exception ends it.
net::Frame Store::tally() {
  std::unique_ptr<Update> update = std::move(update_);
  net::Frame frame = update->tally();
  update_ = std::move(update);
  return frame;
}

void Store::settle(std::span<const net::Frame> tallies) {
  std::unique_ptr<Update> update = std::move(update_);
  update->settle(tallies);
  update_ = std::move(update);
}

void Store::commit() {
  if (!update_ || update_->needs_tally()) throw Error("there is no settled change to commit");
  const std::unique_ptr<Update> update = std::move(update_);
  const auto inside = gate_->enter();
  ++version_;
  clip_factor_ = update->clip_factor();
  for (const int id : update->commit()) changed_at_[id] = version_;
}

void Store::cancel() { update_.reset(); }

void Store::apply(Change change) {
  begin(std::move(change));
  while (needs_tally()) {
    const net::Frame own = tally();
    settle({&own, 1});
  }
  commit();
}

void Store::skip() { ++version_; }

Snapshot Store::pin(const std::shared_ptr<const Baseline>& since) {
  Snapshot snapshot;
  snapshot.version_ = version_;
  snapshot.layout_ = layout_;
  snapshot.held_ = held_;
  for (size_t id = 0; id < parameters_.size(); ++id) {
    Parameter& parameter = *parameters_[id];
    const bool is_tracked =
        since && id < since->marks.size() && parameter.honours(since->marks[id]);
    snapshot.states_.push_back(parameter.state());
    snapshot.parameters_.push_back(parameter.pin(gate_, is_tracked ? since->marks[id] : nullptr));
  }
  return snapshot;
}

Publication Store::publish() {
  Publication publication;
  publication.dense.resize(parameters_.size());
  publication.tables.resize(parameters_.size());
  for (size_t id = 0; id < parameters_.size(); ++id) {
    Parameter& parameter = *parameters_[id];
    publication.versions.push_back(parameter.state().version);
    if (parameter.config().is_table()) {
      publication.tables[id] = static_cast<Table&>(parameter).publish(gate_);
    } else {
      publication.dense[id] = static_cast<const DenseBlocks&>(parameter).read(kValueBuffer, false);
    }
  }
  return publication;
}

net::Frame Store::read(const Selection& selection, const Publication& publication) const {
  check(selection);
  if (selection.buffer != kValueBuffer || !selection.offsets.bytes().empty()) {
    throw InputError("a published version has only plain values");
  }
  PublishedTable* table = publication.tables.at(selection.parameter).get();
  if (table == nullptr) return publication.dense[selection.parameter];
  const auto [frame, out] = net::Frame::allocate<float>(value_count(selection), allocator_);
  table->read(selection.keys.as<int64_t>(), out.data());
  return frame;
}

std::shared_ptr<const Baseline> Store::mark() {
  auto baseline = std::make_shared<Baseline>();
  for (const auto& parameter : parameters_) baseline->marks.push_back(parameter->mark());
  return baseline;
}

void Store::restore(int parameter, ParameterState state) {
  Parameter& target = at(parameter);
  if (state.version < 0 || state.optimizer_steps < 0) {
    throw InputError("'{}' cannot have a negative version or step count", target.config().name);
  }
  const auto inside = gate_->enter();
  target.forget_marks();
  target.set_state(state);
}

void Store::load(int parameter, int shard, const ShardData& data) {
  Parameter& target = at(parameter);
  check_shard(shard);
  if (target.config().kind == ParameterKind::kDynamicTable) {
    require_memory(target.config(), static_cast<DynamicTable&>(target).bytes_for(data.keys.size()));
  }
  const auto inside = gate_->enter();
  target.forget_marks();
  target.load(shard, data);
  changed_at_[parameter] = -1;
}

void Store::resume_at(int64_t version) {
  version_ = version;
  std::ranges::fill(changed_at_, -1);
}

}  // namespace shoal::ps
