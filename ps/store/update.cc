#include "ps/store/update.h"

#include <cmath>
#include <numeric>

#include "ps/errors.h"
#include "ps/store/dense_blocks.h"
#include "ps/store/dynamic_table.h"

namespace shoal::ps {
namespace {

// A shard's sum is on one server and is zero on the others, so their order does not matter.
double read_total(std::span<TallyReader> tallies) {
  ShardSums sums{};
  for (TallyReader& tally : tallies) {
    std::ranges::transform(sums, tally.get<ShardSums>(), sums.begin(), std::plus());
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

DenseBlocks& as_dense(Parameter* parameter) { return static_cast<DenseBlocks&>(*parameter); }
DynamicTable& as_dynamic(Parameter* parameter) { return static_cast<DynamicTable&>(*parameter); }

}  // namespace

Update::Update(Change change, std::span<const std::shared_ptr<Parameter>> parameters,
               ThreadPool& pool)
    : change_(std::move(change)), pool_(pool) {
  std::map<int, Target> by_id;
  for (Slice& slice : change_.gradients) {
    by_id[slice.of.parameter].slices.push_back(std::move(slice));
  }
  for (Slice& slice : change_.assignments) {
    Target& target = by_id[slice.of.parameter];
    if (!target.assigns && !target.slices.empty()) {
      throw InputError("'{}' cannot be both set and pushed to in one version",
                       parameters[slice.of.parameter]->config().name);
    }
    target.assigns = true;
    (slice.of.buffer == kGradientBuffer ? target.gradient_assignments : target.slices)
        .push_back(std::move(slice));
  }
  for (const int id : change_.stepped) by_id.try_emplace(id);
  targets_.reserve(by_id.size());
  for (auto& [id, grouped] : by_id) {
    Target& target = targets_.emplace_back(std::move(grouped));
    target.id = id;
    target.parameter = parameters[id].get();
    target.parts = target.parameter->stage(target.slices, target.assigns, pool.size());
    const ParameterConfig& config = target.parameter->config();
    if (row_limit(config)) target.need = Need::kCensus;
    if (!config.is_table() && !target.assigns && config.optimizer.kind == OptimizerKind::kLamb) {
      target.need = Need::kTrustRatio;
    }
    needs_norm_ |= is_clipped(target);
  }
}

Update::~Update() {
  if (committed_) return;
  for (const Target& target : targets_) target.parameter->cancel();
}

Update::Growth Update::most_growth() const {
  Growth growth;
  int64_t most = 0;
  for (const Target& target : targets_) {
    const int64_t bytes = target.parameter->most_growth();
    growth.bytes += bytes;
    growth.image_bytes += target.parameter->most_image_bytes();
    if (bytes > most) growth.largest = target.parameter;
    most = std::max(most, bytes);
  }
  return growth;
}

void Update::give_up_snapshots() {
  for (const Target& target : targets_) target.parameter->give_up_snapshots();
}

bool Update::is_clipped(const Target& target) const {
  return change_.clip_norm > 0 && !target.assigns &&
         target.parameter->config().optimizer.kind != OptimizerKind::kAssign;
}

Update::Need Update::need_now(const Target& target) const {
  return needs_norm_ && target.need == Need::kTrustRatio ? Need::kNothing : target.need;
}

UpdateRule Update::rule_for(const Target& target) const {
  const Parameter& parameter = *target.parameter;
  const OptimizerConfig& optimizer = parameter.config().optimizer;
  const int64_t step = parameter.state().optimizer_steps + 1;
  const auto rate = change_.rates.find(target.id);
  const double lr = rate != change_.rates.end() ? rate->second : optimizer.lr;
  UpdateRule rule(optimizer, step, lr * optimizer.schedule.factor(step) * target.trust_ratio);
  rule.gradient_scale = change_.scale * (is_clipped(target) ? clip_factor_ : 1);
  return rule;
}

void Update::run(const std::function<Job(Target&)>& job_for) {
  std::vector<Job> jobs;
  jobs.reserve(targets_.size());
  std::vector<std::pair<const Job*, size_t>> tasks;
  // The long tasks start first, and the short ones even out the threads.
  for (const bool tables : {true, false}) {
    for (Target& target : targets_) {
      if (target.parameter->config().is_table() != tables) continue;
      const Job& job = jobs.emplace_back(job_for(target));
      for (size_t part = 0; job && part < target.parts; ++part) tasks.emplace_back(&job, part);
    }
  }
  pool_.run(tasks.size(), [&](size_t i) { (*tasks[i].first)(tasks[i].second); });
}

void Update::prepare() {
  run([](Target& target) -> Job {
    if (!target.parameter->config().is_table()) return {};
    return [&](size_t part) { target.parameter->prepare(part); };
  });
}

bool Update::needs_tally() const {
  return needs_norm_ ||
         std::ranges::any_of(targets_, [](const Target& it) { return it.need != Need::kNothing; });
}

net::Frame Update::tally() {
  run([this](Target& target) -> Job {
    Parameter* parameter = target.parameter;
    if (needs_norm_ && is_clipped(target)) return [=](size_t part) { parameter->measure(part); };
    if (target.need == Need::kCensus) return [=](size_t part) { parameter->prepare(part); };
    if (need_now(target) != Need::kTrustRatio) return {};
    return
        [=, rule = rule_for(target)](size_t part) { as_dense(parameter).measure_lamb(part, rule); };
  });
  TallyWriter out;
  for (Target& target : targets_) write_tally(target, out);
  if (needs_norm_) {
    ShardSums squares{};
    for (const Target& target : targets_) {
      if (is_clipped(target)) target.parameter->add_squares(squares);
    }
    out.put(squares);
  }
  return out.frame();
}

void Update::write_tally(Target& target, TallyWriter& out) const {
  switch (need_now(target)) {
    case Need::kTrustRatio: {
      ShardSums weights{};
      ShardSums updates{};
      as_dense(target.parameter).add_lamb_squares(weights, updates);
      out.put(weights);
      out.put(updates);
      break;
    }
    case Need::kCensus:
      out.put(as_dynamic(target.parameter).take_census());
      break;
    case Need::kVictims: {
      const std::span<const Rank> offered = as_dynamic(target.parameter).offer(target.excess_rows);
      out.put(std::ssize(offered));
      for (const Rank& rank : offered) out.put(rank);
      break;
    }
    case Need::kNothing:
      break;
  }
}

void Update::settle(std::span<const net::Frame> tallies) {
  std::vector<TallyReader> readers(tallies.begin(), tallies.end());
  for (Target& target : targets_) {
    switch (need_now(target)) {
      case Need::kTrustRatio: {
        const double weights = read_total(readers);
        target.trust_ratio = LambSquares{weights, read_total(readers)}.trust_ratio();
        target.need = Need::kNothing;
        break;
      }
      case Need::kCensus:
        settle_census(target, readers);
        break;
      case Need::kVictims:
        settle_victims(target, readers);
        break;
      case Need::kNothing:
        break;
    }
  }
  if (needs_norm_) settle_norm(readers);
  for (const TallyReader& reader : readers) reader.expect_end();
}

void Update::settle_norm(std::span<TallyReader> tallies) {
  const double norm =
      std::sqrt(read_total(tallies) + change_.other_squares) * std::abs(change_.scale);
  if (!std::isfinite(norm)) throw NonFiniteError("the norm of the gradient overflows float32");
  clip_factor_ = shoal::clip_factor(norm, change_.clip_norm);
  needs_norm_ = false;
}

void Update::settle_census(Target& target, std::span<TallyReader> tallies) {
  DynamicTable::Census all;
  for (TallyReader& tally : tallies) {
    const auto census = tally.get<DynamicTable::Census>();
    all = {all.rows + census.rows, all.added + census.added, all.written + census.written};
  }
  const ParameterConfig& config = target.parameter->config();
  const int64_t limit = *row_limit(config);
  const std::string_view option = limit == config.table.max_rows ? "max_rows" : "max_bytes";
  const bool evicts = config.table.evict != Eviction::kNone;
  if (evicts && all.written > limit) {
    throw TableFullError("one step writes {} rows of table '{}', whose {} allows {}", all.written,
                         config.name, option, limit);
  }
  if (!evicts && all.rows > limit && all.added > 0) {
    throw TableFullError(
        "table '{}' is full: {} new rows would make {}, and its {} allows {}; raise that, or set "
        "evict",
        config.name, all.added, all.rows, option, limit);
  }
  target.excess_rows = all.rows - limit;
  target.need = evicts && all.rows > limit ? Need::kVictims : Need::kNothing;
}

void Update::settle_victims(Target& target, std::span<TallyReader> tallies) {
  std::vector<Rank> offered;
  for (TallyReader& tally : tallies) {
    for (auto left = tally.get<int64_t>(); left > 0; --left) offered.push_back(tally.get<Rank>());
  }
  if (std::ssize(offered) < target.excess_rows) {
    throw PeerError("the servers offered too few rows of '{}' to evict",
                    target.parameter->config().name);
  }
  const auto last = offered.begin() + (target.excess_rows - 1);
  std::ranges::nth_element(offered, last);
  as_dynamic(target.parameter).evict_up_to(*last);
  target.need = Need::kNothing;
}

std::vector<int> Update::commit() {
  committed_ = true;
  run([this](Target& target) -> Job {
    Parameter* parameter = target.parameter;
    const UpdateRule rule = rule_for(target);
    const auto [version, steps] = parameter->state();
    parameter->set_state({version + 1, target.assigns ? steps : steps + 1});
    if (!target.assigns) {
      parameter->keep(
          {change_.keep_gradients ? target.slices : std::vector<Slice>(), rule.gradient_scale});
    } else if (!target.gradient_assignments.empty()) {
      parameter->keep({{target.gradient_assignments.back()}});
    }
    parameter->keep_previous(change_.keep_previous || target.assigns);
    parameter->open();
    return [=](size_t part) { parameter->update(part, rule); };
  });
  // Each table evicts on one thread.
  std::vector<Parameter*> evicting;
  std::vector<int> ids;
  ids.reserve(targets_.size());
  for (const Target& target : targets_) {
    const TableOptions& options = target.parameter->config().table;
    if (options.max_age > 0 || options.evict != Eviction::kNone) {
      evicting.push_back(target.parameter);
    } else {
      target.parameter->close();
    }
    ids.push_back(target.id);
  }
  pool_.run(evicting.size(), [&](size_t i) { evicting[i]->close(); });
  return ids;
}

}  // namespace shoal::ps
