#include "common/error.h"
#include "ps/server/service.h"

namespace shoal::ps {
namespace {

// These change nothing, so each server answers for itself.
bool is_read(const Message& request) { return request.is<Pull, Save, Inspect, Publish, Hold>(); }

}  // namespace

// Does one step of a turn: up to its next round of voting, or to its end.
void Service::work() {
  const Timeline::Span span(timeline_, "turn");
  std::optional<Ballot> ballot;
  if (turn_) {
    const Ballot all = queue_.take_result();
    decision_.add_round(all.tallies);
    ballot = executor_.resume(all);
    if (!ballot) turn_->failure = executor_.failure();
  } else {
    ballot = begin_turn();
  }
  if (ballot) return queue_.cast(std::move(*ballot), out_);
  end_turn();
}

std::optional<Ballot> Service::begin_turn() {
  turn_ = queue_.take_next();
  Order& order = turn_->order;
  for (const Ticket& ticket : order.tickets) {
    mailroom_.close(ticket);
    if (auto staged = staged_.extract(ticket)) running_.push_back(std::move(staged.mapped()));
  }
  if (order.action == Order::Action::kSkip) executor_.store().skip();
  if (order.action != Order::Action::kExecute) return std::nullopt;
  if (running_.empty() || running_.size() != order.tickets.size()) {
    throw PeerError("server 0 ordered a request that server {} does not hold", rank_);
  }
  const Message& request = running_.front().request;
  if (is_read(request)) return std::nullopt;
  const auto* create = std::get_if<Create>(&request.body);
  if (create != nullptr && create->first_id != executor_.parameter_count()) {
    order.action = Order::Action::kDiscard;
    return std::nullopt;
  }
  return executor_.begin(running_, order.scale);
}

void Service::end_turn() {
  if (is_lead()) sequencer_.finish(*turn_);
  record_update();
  for (const Staged& staged : running_) {
    const Message& request = staged.request;
    if (turn_->order.action == Order::Action::kExecute && is_read(request)) {
      try {
        send(answer_read(request));
      } catch (const std::exception& error) {
        send(reply(request, to_failure(error)));
      }
    } else if (is_lead() && !turn_->answered) {
      send(reply(request, answer_write(request)));
    }
  }
  running_.clear();
  turn_.reset();
}

void Service::record_update() {
  Decision decision = std::exchange(decision_, {});
  if (!copy_.ledger() || turn_->order.action == Order::Action::kDiscard ||
      !running_.at(0).request.is<Push>()) {
    return;
  }
  // Going on from here in a later epoch would hide the failure.
  if (turn_->failure) return copy_.set_ledger({});
  decision.order = turn_->order;
  decision.order.sequence = copy_.ledger()->version;
  if (is_lead() && !cluster_.mirrors.empty()) {
    std::vector<net::Frame> tallies;
    for (size_t round = 0; round < decision.rounds.size(); ++round) {
      std::ranges::move(decision.frames(round), std::back_inserter(tallies));
    }
    for (const MirrorSeat& mirror : cluster_.mirrors) {
      out_.push_back({.peer = mirror.address, .body = decision.order, .data = tallies});
    }
  }
  copy_.record(std::move(decision), running_);
}

Message Service::answer_read(const Message& request) {
  if (request.is<Inspect>()) {
    Report report = executor_.report();
    report.staged_bytes = staged_bytes();
    report.peak_staged_bytes = peak_staged_bytes_;
    report.traffic = traffic_;
    report.counts = sequencer_.agenda().counts;
    return reply(request, std::move(report));
  }
  if (is_lead() && !started_) throw PeerError("the parameters have not been created yet");
  if (const auto* save = std::get_if<Save>(&request.body)) {
    saves_.start(request.client, executor_.store(), save->order);
    return reply(request, Done{});
  }
  if (request.is<Publish>()) {
    publications_.publish(request);
    return reply(request, Done{});
  }
  if (const auto* hold = std::get_if<Hold>(&request.body)) {
    publications_.hold(request.client, hold->versions);
    return reply(request, Versions{{publications_.latest()}});
  }
  StepOutcome outcome = sequencer_.collect(request.client);
  outcome.step = turn_->outcome.step;
  Message answer = executor_.read(request);
  std::get<Values>(answer.body).outcome = std::move(outcome);
  return answer;
}

Body Service::answer_write(const Message& request) {
  if (turn_->failure) return *turn_->failure;
  const bool is_discarded = turn_->order.action == Order::Action::kDiscard;
  if (const auto* create = std::get_if<Create>(&request.body)) {
    return is_discarded ? Body(executor_.catalog(create->first_id)) : Done{};
  }
  Versions answer{.dropped = is_discarded};
  if (is_discarded) return answer;
  const auto* push = std::get_if<Push>(&request.body);
  for (const Part& part : push != nullptr ? push->parts : std::get<Assign>(request.body).parts) {
    answer.versions.push_back(executor_.version(part.parameter));
  }
  return answer;
}

}  // namespace shoal::ps
