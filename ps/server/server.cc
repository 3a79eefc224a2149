#include "ps/server/server.h"

#include "common/error.h"

namespace shoal::ps {
namespace {

// For requests that the client checks before sending: whatever is wrong is the sender's fault.
Message refuse(const Message& request, const std::exception& error) {
  return reply(request, Failure{.text = error.what()});
}

void check_fault(const std::optional<Fault>& fault, const Layout& layout) {
  if (fault && fault->parameter != Fault::kLoss) layout.config(fault->parameter);
}

}  // namespace

Outbox Server::start(net::Time now) {
  welcome_deadline_ = now + options_.timeout;
  const Join join{.is_server = true, .rank = options_.rank, .address = options_.listen_address};
  return {{.peer = options_.coordinator_address, .body = join}};
}

void Server::check_deadline(net::Time now) const {
  if (now < deadline()) return;
  throw TimeoutError("server {} waited {} s for the coordinator at {} to send the shard map",
                     options_.rank, options_.timeout.count() / 1000.0,
                     options_.coordinator_address);
}

template <typename Other>
void Server::handle(const Message&, const Other&, Outbox&) {
  throw PeerError("this is a server, and the message is not for it");
}

Outbox Server::receive(const Message& message) {
  if (const auto* failure = std::get_if<Failure>(&message.body)) {
    if (message.peer == options_.coordinator_address) throw_failure(*failure, "the coordinator");
    if (is_from_lead(message)) throw_failure(*failure, "server 0");
    return {};
  }
  Outbox out;
  try {
    std::visit([&](const auto& body) { handle(message, body, out); }, message.body);
  } catch (const std::exception& error) {
    const bool uses_files =
        std::holds_alternative<Create>(message.body) || std::holds_alternative<Save>(message.body);
    return {uses_files ? reply(message, to_failure(error)) : refuse(message, error)};
  }
  // Not within the try: a server that fails halfway through a commit must not go on.
  if (started_) advance(out);
  return out;
}

const Welcome& Server::cluster() const {
  if (!cluster_) throw PeerError("the cluster has not formed yet");
  return *cluster_;
}

Store& Server::started_store() {
  if (!started_) throw PeerError("the parameters have not been created yet");
  return *store_;
}

bool Server::is_from_lead(const Message& message) const {
  return cluster_ && !is_lead() && message.peer == cluster_->servers[0];
}

bool Server::is_repeated_order(const Message& message) {
  if (message.id == 0) throw PeerError("the request has no id");
  if (message.id <= last_order_) return true;
  last_order_ = message.id;
  return false;
}

// False for a step that has ended, whose messages are repeats.
bool Server::is_open(int64_t step) {
  const int64_t open = started_store().version();
  if (step > open) throw PeerError("step {} has not begun: the open one is {}", step, open);
  return step == open;
}

void Server::handle(const Message& message, const Welcome& welcome, Outbox& out) {
  if (message.peer != options_.coordinator_address) throw PeerError("not from the coordinator");
  if (cluster_) return;
  cluster_ = welcome;
  staged_ = StagedStep(welcome.workers);
  out.push_back(reply(message, Ready{options_.rank}));
}

void Server::handle(const Message& message, const Shutdown&, Outbox&) {
  if (message.peer != options_.coordinator_address) throw PeerError("not from the coordinator");
  finished_ = true;
}

void Server::handle(const Message& message, const Create& create, Outbox& out) {
  if (is_repeated_order(message)) return;
  if (started_) throw PeerError("the parameters have been created already");
  store_.emplace(cluster().owners, options_.rank, StoreOptions{options_.threads});
  for (const ParameterConfig& config : create.parameters) store_->add(config);
  if (!create.checkpoint.empty()) io_.load(*store_, create.checkpoint);
  out.push_back(reply(message, Done{}));
}

void Server::handle(const Message& message, const Fill& fill, Outbox& out) {
  if (!store_ || started_) throw PeerError("initial values come between create and start");
  check_frame_count(message, 1);
  store_->fill(fill.parameter, fill.rows, elements<float>(message.data[0]));
  out.push_back(reply(message, Done{}));
}

void Server::handle(const Message& message, const Start&, Outbox& out) {
  if (!store_) throw PeerError("the parameters have not been created yet");
  started_ = true;
  out.push_back(reply(message, Done{}));
}

void Server::handle(const Message& message, const Save& save, Outbox& out) {
  if (is_repeated_order(message)) return;
  Store& store = started_store();
  if (save.version != store.version()) {
    throw PeerError("version {} cannot be saved: the latest is {}", save.version, store.version());
  }
  out.push_back(reply(message, Saved{store.layout().size() > 0 ? store.state(0).optimizer_steps : 0,
                                     io_.save(store, save.path)}));
}

void Server::handle(const Message& message, const Pull& pull, Outbox& out) {
  check_rank("worker", pull.worker, cluster().workers);
  check_frame_count(message, pull.parameters.size());
  for (const net::Frame& keys : message.data) elements<int64_t>(keys);
  if (started_ && pull.version <= store_->version()) {
    out.push_back(answer_pull(message));
  } else if (Message& parked = parked_[pull.worker]; message.id >= parked.id) {
    parked = message;
  }
}

void Server::handle(const Message& message, const Push& push, Outbox&) {
  if (push.epoch != cluster().epoch) {
    throw PeerError("the push is for membership epoch {}, not {}", push.epoch, cluster().epoch);
  }
  if (is_open(push.step)) staged_.stage(message, push, *store_);
}

void Server::handle(const Message& message, const Vote& vote, Outbox&) {
  check_rank("server", vote.server, cluster().servers.size());
  if (!is_lead() || vote.server == 0)
    throw PeerError("votes go from the other servers to server 0");
  if (!is_open(vote.step)) return;
  check_fault(vote.fault, store_->layout());
  votes_.try_emplace(vote.server, message);
}

void Server::handle(const Message& message, const Decision& decision, Outbox&) {
  if (!is_from_lead(message)) throw PeerError("not from the lead server");
  if (!is_open(decision.step)) return;
  if (!voted_) throw PeerError("step {} was decided without this server's vote", decision.step);
  check_fault(decision.fault, store_->layout());
  decision_ = decision;
}

// Until the start, it is worker 0 that everyone waits for.
void Server::handle(const Message& message, const Probe&, Outbox& out) {
  out.push_back(reply(message, Absent{started_ ? staged_.absent_workers() : std::vector{0}}));
}

// Does whatever the messages so far allow: vote, decide, end the step, answer pulls.
void Server::advance(Outbox& out) {
  const int64_t step = store_->version();
  if (staged_.complete() && !is_lead() && !std::exchange(voted_, true)) {
    out.push_back(
        {.peer = cluster_->servers[0], .body = Vote{options_.rank, step, staged_.fault()}});
  }
  if (staged_.complete() && is_lead() && votes_.size() + 1 == cluster_->servers.size()) {
    decision_ = {step, staged_.fault()};
    for (const auto& [server, vote] : votes_) {
      decision_->fault = least(decision_->fault, std::get<Vote>(vote.body).fault);
    }
    for (const auto& [server, vote] : votes_) out.push_back(reply(vote, *decision_));
  }
  if (decision_) end_step(std::exchange(decision_, std::nullopt)->fault);
  std::erase_if(parked_, [&](const auto& entry) {
    if (std::get<Pull>(entry.second.body).version > store_->version()) return false;
    out.push_back(answer_pull(entry.second));
    return true;
  });
}

void Server::end_step(const std::optional<Fault>& fault) {
  previous_outcome_ = std::exchange(outcome_, staged_.totals());
  if (fault) {
    const bool is_loss = fault->parameter == Fault::kLoss;
    outcome_.non_finite = {is_loss ? "" : store_->layout().config(fault->parameter).name,
                           fault->worker};
    store_->skip();
  } else {
    Change change{.gradients = staged_.gradients()};
    for (int id = 0; id < store_->layout().size(); ++id) change.stepped.push_back(id);
    store_->apply(std::move(change));
  }
  staged_ = StagedStep(cluster_->workers);
  voted_ = false;
  votes_.clear();
}

Message Server::answer_pull(const Message& message) {
  const Pull& pull = std::get<Pull>(message.body);
  const int64_t latest = store_->version();
  const bool previous = pull.version != latest;
  try {
    if (pull.fingerprint != store_->layout().fingerprint()) {
      throw PeerError("worker {} has other parameters than worker 0 created", pull.worker);
    }
    if (previous && (pull.version != latest - 1 || !previous_outcome_)) {
      throw PeerError("version {} is gone: the latest is {}", pull.version, latest);
    }
    std::vector<Selection> selections;
    for (size_t i = 0; i < pull.parameters.size(); ++i) {
      selections.push_back({pull.parameters[i], message.data[i]});
    }
    return reply(message, Values{previous ? *previous_outcome_ : outcome_},
                 store_->read(selections, pull.mode, previous));
  } catch (const std::exception& error) {
    return refuse(message, error);
  }
}

}  // namespace shoal::ps
