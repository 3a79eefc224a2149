#include "ps/membership/keeper.h"

#include <numeric>

#include "ps/checkpoint/checkpoint.h"

namespace shoal::ps {
namespace {

constexpr std::chrono::milliseconds kSeedPollInterval{10};
constexpr size_t kMostEarlyMessages = 1 << 16;

bool is_running(const std::future<void>& work) {
  return work.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
}

bool is_between_servers(const Message& message) { return message.is<Held, Order, Vote>(); }

Failure epoch_is_over(uint64_t epoch) {
  return {.text = fmt::format("membership epoch {} is over: connect again", epoch)};
}

}  // namespace

Outbox Keeper::receive(Message message, net::Time now) {
  if (message.is<Notice>() && message.data.empty()) {  // The coordinator tries this address.
    if (!std::exchange(is_reached_, true)) heartbeat_.hasten();
  } else if (message.peer == heartbeat_.options().coordinator_address) {
    heartbeat_.take(message);
    follow_view(now);
  } else {
    pass_on(std::move(message), now);
  }
  move_seed(now);
  return std::exchange(out_, {});
}

net::Time Keeper::deadline() const {
  if (mirror_ && mirror_->has_work()) return {};
  return std::min(
      {heartbeat_.deadline(), next_seed_poll_, service_ ? service_->deadline() : net::kNever});
}

Outbox Keeper::tick(net::Time now) {
  if (service_ && now >= service_->deadline()) guarded([&] { send(service_->tick(now)); });
  if (mirror_ && mirror_->has_work()) {
    const Timeline::Span span(server_.timeline, "update a backup");
    const bool had_caught_up = mirror_->has_caught_up();
    guarded([&] {
      send(mirror_->work());
      if (mirror_->has_caught_up() != had_caught_up) heartbeat_.hasten();
    });
  }
  move_seed(now);
  if (now >= heartbeat_.deadline()) {
    std::erase_if(leftovers_, std::not_fn(is_running));
    out_.push_back(heartbeat_.beat(pulse(), now));
  }
  return std::exchange(out_, {});
}

Outbox Keeper::stop() {
  is_stopped_ = true;
  return {};
}

void Keeper::follow_view(net::Time now) {
  const View& view = heartbeat_.view();
  if (view.epoch > epoch_) {
    seal();
    epoch_ = view.epoch;
    cluster_.reset();
    trouble_.clear();
  }
  if (!view.plan || cluster_) return;
  cluster_ = view.plan->welcome();
  guarded([&] { enter(*view.plan); });
  // The seed is pinned before any update, so that it is of one version on all primaries.
  move_seed(now);
  for (Message& message : std::exchange(early_, {})) {
    pass_on(std::move(message), now);
    move_seed(now);
  }
}

void Keeper::seal() {
  const Gauges gauges = pulse().gauges;
  earlier_traffic_ = {gauges.bytes_sent, gauges.bytes_received};
  if (service_) std::ranges::move(service_->seal(), std::back_inserter(leftovers_));
  const bool is_whole = copy_ && copy_->ledger() && (!mirror_ || mirror_->has_caught_up());
  service_.reset();
  mirror_.reset();
  if (!is_whole) copy_.reset();
  if (seeding_.valid()) leftovers_.push_back(std::move(seeding_));
  seed_version_.reset();
  has_begun_seed_ = false;
  next_seed_poll_ = net::kNever;
  for (const std::string& reader : std::exchange(readers_, {})) {
    out_.push_back({.peer = reader, .body = epoch_is_over(epoch_)});
  }
}

void Keeper::enter(const Plan& plan) {
  const auto is_ours = [&](const Post& post) {
    return post.slot == slot_ && post.address == server_.listen_address;
  };
  const auto primary = std::ranges::find_if(plan.primaries, is_ours);
  const auto mirror = std::ranges::find_if(plan.mirrors, is_ours);
  const bool is_primary = primary != plan.primaries.end();
  if (!is_primary && mirror == plan.mirrors.end()) return copy_.reset();
  post_ = is_primary ? *primary : *mirror;
  const Welcome division{.workers = cluster_->workers,
                         .servers = std::vector<std::string>(post_.parts),
                         .owners = spread_shards(post_.parts)};
  if (post_.is_fresh) {
    copy_.reset();  // First, so that the two never take memory together.
    copy_ =
        std::make_shared<Copy>(division, post_.part, host_.store_options(server_), plan.is_stale);
  } else {
    if (!copy_) throw PeerError("its copy of part {} is gone", post_.part);
    for (const Decision& decision : plan.catch_up) {
      if (decision.version() >= copy_->ledger()->version) copy_->replay(decision);
    }
    copy_->staged().clear();
    copy_->set_ledger(plan.ledger);
    copy_->executor().enter(division);
  }
  if (!is_primary) {
    // Parameters that are new to the servers take no step without their backups.
    mirror_ = std::make_unique<Mirror>(*cluster_, mirror - plan.mirrors.begin(), *copy_,
                                       /*may_lag=*/plan.ledger.has_value());
    return;
  }
  std::map<int, std::string> peers;
  for (int part = 0; part < post_.parts; ++part) {
    if ((part == 0) != (post_.part == 0)) peers[part] = cluster_->servers[part];
  }
  server_.rank = post_.part;
  service_ = std::make_unique<Service>(*cluster_, std::move(peers), server_, host_, *copy_);
}

void Keeper::pass_on(Message message, net::Time now) {
  if (message.is<Failure>()) return;
  if (message.is<Disconnected>()) {
    readers_.erase(message.peer);
    const bool was_needed =
        (service_ || mirror_) &&
        (std::ranges::count(cluster_->servers, message.peer) > 0 ||
         std::ranges::count(cluster_->mirrors, message.peer, &MirrorSeat::address) > 0);
    if (was_needed && trouble_.empty()) {
      trouble_ = fmt::format("the connection to {} has ended", message.peer);
      heartbeat_.hasten();
    }
  } else if (message.epoch < epoch_) {
    if (message.id != 0) out_.push_back(reply(message, epoch_is_over(message.epoch)));
    return;
  } else if (message.epoch > epoch_ || !cluster_) {
    if (early_.size() == kMostEarlyMessages) early_.pop_front();
    return early_.push_back(std::move(message));
  } else if (is_between_servers(message)) {
    if (!name_sender(message)) return;
  } else if (!cluster_->is_worker(message.client)) {
    readers_.insert(message.peer);
  }
  guarded([&] {
    if (service_) {
      send(service_->receive(std::move(message), now));
    } else if (mirror_) {
      send(mirror_->receive(std::move(message)));
    }
  });
}

// The channel knows only that someone called. Within an epoch, the message says who.
bool Keeper::name_sender(Message& message) const {
  int64_t rank = 0;
  if (const auto* held = std::get_if<Held>(&message.body)) rank = held->server;
  if (const auto* vote = std::get_if<Vote>(&message.body)) rank = vote->server;
  const int64_t mirror = rank - std::ssize(cluster_->servers);
  if (rank < 0 || mirror >= std::ssize(cluster_->mirrors)) return false;
  message.peer = mirror < 0 ? cluster_->servers[rank] : cluster_->mirrors[mirror].address;
  return true;
}

void Keeper::move_seed(net::Time now) {
  if (!service_ && !mirror_) return;
  const View& view = heartbeat_.view();
  if (!has_begun_seed_ && service_ && copy_->ledger() && !view.plan->seed_files.empty()) {
    const SaveOrder order{view.plan->seed_files.at(post_.part)};
    seeding_ = host_.launch(order, ShardSaver().pin(copy_->executor().store(), order));
    seed_version_ = copy_->ledger()->version;
  } else if (!has_begun_seed_ && mirror_ && post_.is_fresh && !view.seed.empty()) {
    seeding_ = host_.launch(
        {view.seed}, [copy = copy_, seed = view.seed] { copy->executor().load(Checkpoint(seed)); });
  } else if (!seeding_.valid() || now < next_seed_poll_) {
    return;
  } else if (!is_running(seeding_)) {
    next_seed_poll_ = net::kNever;
    heartbeat_.hasten();
    if (!mirror_) return end_seed();
    return guarded([&] {
      seeding_.get();
      const int64_t step = copy_->executor().store().version();
      copy_->set_ledger(
          view.plan->ledger.value_or(Ledger{step, std::vector(cluster_->workers, step)}));
    });
  }
  has_begun_seed_ = true;
  next_seed_poll_ = now + kSeedPollInterval;
}

// A file that cannot be written, as on a full disk, says nothing against the copy.
void Keeper::end_seed() {
  try {
    seeding_.get();
  } catch (const std::exception& error) {
    trouble_ = error.what();
    seed_version_.reset();
  }
}

void Keeper::guarded(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    trouble_ = error.what();
    if (copy_) copy_->set_ledger({});
    seal();
    heartbeat_.hasten();
  }
}

void Keeper::send(Outbox messages) {
  for (Message& message : messages) {
    if (is_between_servers(message)) message.epoch = epoch_;
    out_.push_back(std::move(message));
  }
}

Pulse Keeper::pulse() const {
  Pulse pulse{.epoch = epoch_,
              .trouble = trouble_,
              .address = server_.listen_address,
              .is_reached = is_reached_};
  const Traffic traffic = service_ ? service_->traffic() : mirror_ ? mirror_->traffic() : Traffic{};
  Gauges& gauges = pulse.gauges;
  gauges.bytes_sent = earlier_traffic_.tensor_bytes_sent + traffic.tensor_bytes_sent;
  gauges.bytes_received = earlier_traffic_.tensor_bytes_received + traffic.tensor_bytes_received;
  if (copy_) gauges.queue_depth = std::ssize(copy_->staged());
  if (!seeding_.valid()) pulse.seed_version = seed_version_;
  if (!copy_ || !copy_->ledger() || (mirror_ && !mirror_->has_caught_up())) return pulse;

  pulse.copy = {post_.copy, *copy_->ledger()};
  if (!cluster_) pulse.copy->decisions.assign(copy_->decisions().begin(), copy_->decisions().end());
  gauges.step = copy_->ledger()->step();
  const Report report = copy_->executor().report();
  gauges.parameter_bytes = std::reduce(report.bytes.begin(), report.bytes.end());
  if (service_) gauges.rows = std::reduce(report.rows.begin(), report.rows.end());
  return pulse;
}

}  // namespace shoal::ps
