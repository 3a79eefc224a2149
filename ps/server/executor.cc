#include "ps/server/executor.h"

#include <numeric>
#include <set>

#include "ps/checkpoint/checkpoint.h"
#include "ps/codec/codec.h"
#include "ps/errors.h"
#include "ps/protocol/parts.h"
#include "ps/protocol/role.h"
#include "ps/server/shard_files.h"

namespace shoal::ps {
namespace {

constexpr int64_t kMaxReportedRows = int64_t{1} << 40;
constexpr double kMaxFactor = 1e38;

std::vector<Slice> slices_of(const Store& store, std::span<const Part> parts,
                             std::span<const net::Frame> data) {
  std::vector<PartFrames> frames = split_parts(parts, data);
  std::vector<Slice> slices;
  slices.reserve(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    auto& [keys, offsets, weights, values] = frames[i];
    const Selection selection{parts[i].parameter, keys, parts[i].buffer, offsets, weights};
    if (const uint64_t count = parts[i].encoded_count; count > 0) {
      // Before any memory is taken on the word of a header.
      store.check(selection);
      if (count != store.value_count(selection))
        throw PeerError("a gradient cannot have {} values", count);
      const auto [frame, decoded] = net::Frame::allocate<float>(count);
      decode_values(values, decoded);
      values = frame;
    }
    slices.push_back({selection, values});
  }
  return slices;
}

// For work that can fail on one server alone.
template <typename Work>
Ballot attempt(const Work& work) {
  try {
    work();
    return {};
  } catch (const std::exception& error) {
    return {to_failure(error)};
  }
}

}  // namespace

Executor::Executor(const Welcome& cluster, int server, const StoreOptions& options)
    : cluster_(cluster), store_(cluster.owners, server, options) {}

Executor::~Executor() = default;

void Executor::load(const Checkpoint& saved) {
  for (const ParameterConfig& config : saved.manifest().parameters) {
    load_parameter(store_, store_.add(config), saved);
  }
  store_.resume_at(saved.manifest().version);
  version_offsets_.resize(store_.layout().size());
}

int64_t Executor::version(int parameter) const {
  if (parameter < 0 || parameter >= parameter_count()) {
    throw NotFoundError("there is no parameter {} among {}", parameter, parameter_count());
  }
  return store_.state(parameter).version + version_offsets_[parameter];
}

// A Pull is checked as it runs, because a job's may come before the parameters do.
void Executor::check(Staged& staged) const {
  const Message& request = staged.request;
  if (const auto* push = std::get_if<Push>(&request.body)) check_push(*push, staged);
  if (const auto* assign = std::get_if<Assign>(&request.body)) {
    staged.slices = slices_of(store_, assign->parts, request.data);
    for (size_t i = 0; i < staged.slices.size(); ++i) {
      store_.layout().config(assign->parts[i].parameter);
      if (!assign->parts[i].keeps_values) store_.check_assignment(staged.slices[i]);
    }
  }
}

void Executor::check_push(const Push& push, Staged& staged) const {
  for (const int64_t rows : {push.report.rows, push.report.batch_rows}) {
    if (rows < 0 || rows > kMaxReportedRows) throw InputError("a push cannot have {} rows", rows);
  }
  if (!(push.clip_norm >= 0 && push.clip_norm <= kMaxFactor)) {
    throw InputError("cannot clip to a norm of {}", push.clip_norm);
  }
  staged.slices = slices_of(store_, push.parts, staged.request.data);
  std::set<int> seen;
  for (size_t i = 0; i < push.parts.size(); ++i) {
    const Part& part = push.parts[i];
    const std::string& name = store_.layout().config(part.parameter).name;
    if (!seen.insert(part.parameter).second) throw InputError("'{}' is pushed twice", name);
    if (!(part.rate <= kMaxFactor)) {
      throw InputError("'{}' cannot have a learning rate of {}", name, part.rate);
    }
    if (!push.non_finite) store_.check_gradient(staged.slices[i]);
  }
}

std::optional<Ballot> Executor::begin(std::span<const Staged> requests, double scale) {
  failure_.reset();
  const Message& first = requests.front().request;
  if (first.is<Create>()) {
    stage_ = Stage::kAdding;
    return attempt([&] { add_parameters(first); });
  }
  stage_ = Stage::kChanging;
  Change change = first.is<Push>() ? make_update(requests, scale) : make_assignment(requests[0]);
  const bool must_vote = may_fail_alone(change);
  try {
    store_.begin(std::move(change));
  } catch (const std::exception& error) {
    if (!must_vote) throw;
    return Ballot{to_failure(error)};
  }
  return continue_change(must_vote);
}

Change Executor::make_update(std::span<const Staged> pushes, double scale) const {
  const Push& first = std::get<Push>(pushes.front().request.body);
  const bool is_job = cluster_.workers > 0;
  Change change{.scale = scale,
                .clip_norm = first.clip_norm,
                .other_squares = first.report.other_squares,
                .keep_gradients = !is_job,
                .keep_previous = is_job};
  for (const Part& part : first.parts) {
    if (part.rate >= 0) change.rates[part.parameter] = part.rate;
  }
  for (const Staged& push : pushes) {
    change.gradients.insert(change.gradients.end(), push.slices.begin(), push.slices.end());
  }
  // Bias correction follows a job's steps, also those that leave a parameter out.
  if (is_job) change.stepped.resize(parameter_count());
  std::iota(change.stepped.begin(), change.stepped.end(), 0);
  return change;
}

Change Executor::make_assignment(const Staged& assign) {
  Change change;
  const std::vector<Part>& parts = std::get<Assign>(assign.request.body).parts;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].keeps_values) {
      change.assignments.push_back(assign.slices[i]);
      continue;
    }
    // First, so that it undoes no other write.
    const Selection value{parts[i].parameter};
    change.assignments.insert(change.assignments.begin(),
                              {value, store_.read({&value, 1}, ReadMode::kReadOnly).front()});
  }
  return change;
}

// A vote costs two hops, which a plain step of parameters of a fixed size is spared.
bool Executor::may_fail_alone(const Change& change) const {
  const auto may_grow = [&](const Slice& slice) {
    return store_.layout().config(slice.of.parameter).kind == ParameterKind::kDynamicTable;
  };
  return cluster_.servers.size() == 1 || !change.assignments.empty() ||
         std::ranges::any_of(change.gradients, may_grow);
}

std::optional<Ballot> Executor::continue_change(bool must_vote) {
  if (store_.needs_tally()) {
    net::Frame tally;
    Ballot ballot = attempt([&] { tally = store_.tally(); });
    ballot.tallies = {tally};
    return ballot;
  }
  if (must_vote) return Ballot{};
  store_.commit();
  return std::nullopt;
}

std::optional<Ballot> Executor::resume(const Ballot& all) {
  failure_ = all.failure;
  if (stage_ == Stage::kAdding && !failure_ && checkpoint_) {
    stage_ = Stage::kLoading;
    return load_checkpoint();
  }
  if (stage_ != Stage::kChanging) {
    end_create();
    return std::nullopt;
  }
  if (!failure_ && store_.needs_tally()) {
    failure_ = attempt([&] { store_.settle(all.tallies); }).failure;
  }
  if (!failure_) return continue_change(false);
  store_.cancel();
  store_.skip();
  return std::nullopt;
}

// Leaves the parameters that exist alone, so that all servers can still refuse.
void Executor::add_parameters(const Message& request) {
  const Create& create = std::get<Create>(request.body);
  if (!request.data.empty()) check_frame_count(request, create.parameters.size());
  for (size_t i = 0; i < create.parameters.size(); ++i) {
    const int id = store_.add(create.parameters[i]);
    if (request.data.empty() || create.parameters[i].kind == ParameterKind::kDynamicTable) continue;
    store_.fill(id, {0, store_.layout().placement(id).rows()}, elements<float>(request.data[i]));
  }
  if (create.checkpoint.empty()) return;
  checkpoint_ = std::make_unique<Checkpoint>(create.checkpoint);
}

Ballot Executor::load_checkpoint() {
  const Manifest& manifest = checkpoint_->manifest();
  // The servers must agree on these even if one of them fails to load.
  std::map<int, int64_t> new_versions;
  for (size_t i = 0; i < manifest.parameters.size(); ++i) {
    const std::optional<int> id = store_.layout().find(manifest.parameters[i].name);
    if (!id || *id >= parameter_count()) continue;
    new_versions[*id] = std::max(version(*id) + 1, manifest.states[i].version);
  }
  Ballot ballot = attempt([&] {
    for (int id = 0; id < store_.layout().size(); ++id) {
      if (new_versions.contains(id)) store_.clear(id);
      if (new_versions.contains(id) || id >= parameter_count()) {
        load_parameter(store_, id, *checkpoint_);
      }
    }
    if (cluster_.workers > 0) store_.resume_at(manifest.version);
  });
  for (const auto& [id, version] : new_versions) {
    version_offsets_[id] = version - store_.state(id).version;
  }
  return ballot;
}

void Executor::end_create() {
  checkpoint_.reset();
  while (failure_ && store_.layout().size() > parameter_count()) store_.remove_last();
  if (failure_ && stage_ == Stage::kLoading && parameter_count() > 0) {
    failure_->text += ". The parameters that it was to replace are incomplete: load them again";
  }
  version_offsets_.resize(store_.layout().size());
}

net::Frame Executor::read_keys(int parameter) const {
  std::vector<int64_t> keys;
  keys.reserve(store_.row_count(parameter));
  for (int shard = 0; shard < kShardCount; ++shard) {
    if (!store_.holds(shard)) continue;
    const std::vector<int64_t> more = store_.keys(parameter, shard);
    keys.insert(keys.end(), more.begin(), more.end());
  }
  return net::Frame::copy_of<int64_t>(keys);
}

Message Executor::read(const Message& request, bool previous_version) {
  const Pull& pull = std::get<Pull>(request.body);
  if (cluster_.is_worker(request.client) && pull.fingerprint != store_.layout().fingerprint()) {
    throw PeerError("worker {} has other parameters than worker 0 created", request.client - 1);
  }
  const std::vector<PartFrames> frames = split_parts(pull.parts, request.data);
  Values values;
  std::vector<net::Frame> data(pull.parts.size());
  std::vector<Selection> wanted;
  for (size_t i = 0; i < pull.parts.size(); ++i) {
    const Part& part = pull.parts[i];
    const int64_t latest = version(part.parameter);
    if (pull.what == Pull::What::kKeys) {
      data[i] = read_keys(part.parameter);
    } else if (pull.what == Pull::What::kRowCount) {
      data[i] = net::Frame::copy_of<int64_t>(std::array{store_.row_count(part.parameter)});
    } else if (values.versions.emplace_back(latest) != part.known_version) {
      wanted.push_back(
          {part.parameter, frames[i].keys, part.buffer, frames[i].offsets, frames[i].weights});
    }
  }
  std::vector<net::Frame> found = store_.read(wanted, pull.mode, previous_version);
  for (size_t i = 0, next = 0; i < values.versions.size(); ++i) {
    if (values.versions[i] != pull.parts[i].known_version) data[i] = std::move(found[next++]);
  }
  return reply(request, std::move(values), std::move(data));
}

Catalog Executor::catalog(int first_id) const {
  Catalog catalog{.first_id = std::clamp(first_id, 0, parameter_count())};
  for (int id = 0; id < parameter_count(); ++id) {
    if (id >= catalog.first_id) catalog.parameters.push_back(store_.layout().config(id));
    catalog.versions.push_back(version(id));
  }
  return catalog;
}

Report Executor::report() const {
  Report report;
  for (int id = 0; id < parameter_count(); ++id) {
    report.rows.push_back(store_.layout().config(id).is_table() ? store_.row_count(id) : 0);
    report.bytes.push_back(store_.bytes(id));
    report.versions.push_back(version(id));
  }
  return report;
}

}  // namespace shoal::ps
