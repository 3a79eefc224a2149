#include "ps/server/service.h"

#include "common/error.h"
#include "ps/protocol/parts.h"
#include "ps/protocol/role.h"

namespace shoal::ps {
namespace {

constexpr std::chrono::seconds kSweepInterval{1};
constexpr std::chrono::milliseconds kSavePollInterval{5};
constexpr std::chrono::milliseconds kLongestWatch = std::chrono::minutes(1);

bool is_exact_pull(const Message& request) {
  return request.is<Pull>() && std::get<Pull>(request.body).exact;
}

bool is_published_pull(const Message& request) {
  return request.is<Pull>() && std::get<Pull>(request.body).published >= 0;
}

}  // namespace

Service::Service(Welcome cluster, std::map<int, std::string> peers, const ServerOptions& options,
                 const ServerHost& host, Copy& copy)
    : cluster_(std::move(cluster)),
      rank_(options.rank),
      timeline_(options.timeline),
      mailroom_(cluster_, host.shares_memory),
      copy_(copy),
      saves_(cluster_, std::bind_front(&ServerHost::launch, host)),
      queue_(rank_, std::move(peers)),
      sequencer_(cluster_),
      admission_(options.staging_bytes),
      started_(cluster_.workers == 0) {
  if (!copy.ledger()) return;
  const Ledger& ledger = *copy.ledger();
  sequencer_.agenda().counts = {ledger.version, ledger.skipped, ledger.dropped_rows};
  start_job();
}

void Service::start_job() {
  started_ = true;
  first_version_ = copy_.ledger()->version;
  sequencer_.start_job(copy_.ledger()->steps);
}

std::vector<std::future<void>> Service::seal() {
  if (!running_.empty() && running_.front().request.is<Push>()) executor_.store().cancel();
  // Start can overtake the lead's word that the parameters are agreed.
  if (!running_.empty() && running_.front().request.is<Create>()) copy_.set_ledger({});
  for (Staged& staged : running_) {
    const Ticket ticket = staged.request.ticket();
    staged_.emplace(ticket, std::move(staged));
  }
  return saves_.abandon();
}

Outbox Service::receive(Message message, net::Time now) {
  if (message.is<Disconnected>()) {
    mailroom_.forget(message.peer);
    admission_.forget(message.peer, out_);
    return flush();
  }
  if (next_sweep_ == net::kNever) next_sweep_ = now + kSweepInterval;
  const Message sender = reply(message, Done{});
  try {
    if (message.is<Held, Order, Vote>()) {
      receive_from_server(message);
    } else {
      admission_.note_progress(message.client);
      sequencer_.note_progress(message.ticket());
      if (auto request = mailroom_.receive(std::move(message), out_)) {
        receive_request(std::move(*request), now);
      }
    }
  } catch (const std::exception& error) {
    send(reply(sender, to_failure(error)));
  }
  return flush();
}

void Service::receive_from_server(const Message& message) {
  if (const auto* order = std::get_if<Order>(&message.body)) return queue_.receive(message, *order);
  if (const auto* vote = std::get_if<Vote>(&message.body)) {
    return queue_.receive(message, *vote, out_);
  }
  const Held& held = std::get<Held>(message.body);
  const int64_t mirror = held.server - std::ssize(cluster_.servers);
  if (mirror < 0 || mirror >= std::ssize(cluster_.mirrors) ||
      cluster_.mirrors[mirror].address != message.peer) {
    queue_.check_sender(message, held.server);
  }
  const bool is_repeat = staged_.contains(held.ticket) && !sequencer_.is_gathering(held.ticket);
  if (!is_repeat) sequencer_.note(held);
}

void Service::receive_request(Message request, net::Time now) {
  check_permission(request);
  traffic_.tensor_bytes_received += tensor_bytes(request);
  if (is_exact_pull(request) || is_published_pull(request) ||
      request.is<List, Watch, PollSave, FetchKept>()) {
    Parked parked{std::move(request)};
    if (const auto* watch = std::get_if<Watch>(&parked.request.body)) {
      parked.until = now + std::min(std::chrono::milliseconds(watch->patience_ms), kLongestWatch);
    }
    // A client waits for one thing at a time.
    Parked& place = parked_[parked.request.client];
    if (parked.request.id > place.request.id) place = std::move(parked);
  } else if (request.is<Create, Pull, Push, Assign, Save, Publish, Hold, Inspect>()) {
    return stage(std::move(request));
  } else if (request.is<Reserve>()) {
    return admission_.reserve(std::move(request), out_);
  } else {
    send(reply(request, answer_at_once(request)));
  }
  answer_all_parked(now);
}

void Service::check_permission(const Message& request) const {
  if (!is_lead() && request.is<Reserve, Enroll, Retire, List, Watch, FetchKept>()) {
    throw PeerError("the request is for server 0");
  }
  if (cluster_.is_worker(request.client)) return;
  if (request.is<Fill, Start, Publish>() || is_exact_pull(request)) {
    throw PeerError("the request is for a job's workers");
  }
  if (cluster_.workers > 0 && request.is<Create, Push, Assign, Enroll>()) {
    throw InputError("this cluster runs a job, and only its workers may change the parameters");
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved, through try_emplace.
void Service::stage(Message request) {
  const Timeline::Span span(timeline_, "check");
  const Ticket ticket = request.ticket();
  Staged& staged = staged_.try_emplace(ticket, std::move(request)).first->second;
  std::optional<Failure> failure;
  try {
    executor_.check(staged);
    // The others may not have heard yet that a new parameter is agreed, so this falls to the lead.
    for (const Slice& slice : staged.slices) {
      if (is_lead()) executor_.version(slice.of.parameter);
    }
  } catch (const std::exception& error) {
    failure = to_failure(error);
  }
  if (is_long(staged.request)) peak_staged_bytes_ = std::max(peak_staged_bytes_, staged_bytes());
  if (is_lead()) return sequencer_.offer(staged.request, std::move(failure));
  queue_.tell_lead(Held{rank_, ticket, std::move(failure)}, out_);
}

Body Service::answer_at_once(const Message& request) {
  if (request.is<Probe>()) return Absent{sequencer_.absent(request.client)};
  if (const auto* enroll = std::get_if<Enroll>(&request.body)) {
    sequencer_.enroll(request.client, *enroll);
  } else if (request.is<Retire>()) {
    sequencer_.retire(request.client);
  } else if (const auto* fill = std::get_if<Fill>(&request.body)) {
    if (started_) throw PeerError("initial values come between create and start");
    check_frame_count(request, 1);
    executor_.store().fill(fill->parameter, fill->rows, elements<float>(request.data[0]));
  } else if (request.is<Start>()) {
    if (started_) throw PeerError("the job has started already");
    const int64_t step = executor_.store().version();
    copy_.set_ledger(Ledger{step, std::vector(cluster_.workers, step)});
    start_job();
  } else {
    throw PeerError("this is a server, and the message is not for it");
  }
  return Done{};
}

std::optional<Message> Service::answer_parked(const Parked& parked, net::Time now) {
  const Message& request = parked.request;
  if (is_published_pull(request)) return publications_.read(request);
  if (request.is<FetchKept>()) return publications_.kept(request);
  if (request.is<Pull>()) return answer_exact_pull(request);
  if (const auto* list = std::get_if<List>(&request.body)) {
    return reply(request, executor_.catalog(list->first_id));
  }
  if (const auto* poll = std::get_if<PollSave>(&request.body)) {
    const SaveState& state = saves_.state(request.client);
    return poll->wait && !state.done ? std::nullopt : std::optional(reply(request, state));
  }
  const Watch& watch = std::get<Watch>(request.body);
  if (watch.versions.size() != watch.parameters.size()) throw PeerError("versions are missing");
  Versions latest;
  bool is_due = now >= parked.until;
  for (size_t i = 0; i < watch.parameters.size(); ++i) {
    const int id = watch.parameters[i];
    latest.versions.push_back(id == Watch::kPublished ? publications_.latest()
                                                      : executor_.version(id));
    is_due |= latest.versions[i] > watch.versions[i];
  }
  return is_due ? std::optional(reply(request, std::move(latest))) : std::nullopt;
}

std::optional<Message> Service::answer_exact_pull(const Message& request) {
  const int64_t wanted = std::get<Pull>(request.body).step;
  const int64_t latest = executor_.store().version();
  if (!started_ || wanted > latest) return std::nullopt;
  if (wanted < std::max(latest - 1, first_version_)) {
    throw PeerError("version {} is gone: the latest is {}", wanted, latest);
  }
  const Timeline::Span span(timeline_, "read");
  Message answer = executor_.read(request, wanted < latest);
  StepOutcome& outcome = std::get<Values>(answer.body).outcome;
  if (wanted == latest) outcome = sequencer_.collect(request.client);
  outcome.step = wanted;
  outcome.clip_factor = executor_.store().clip_factor();
  return answer;
}

void Service::answer_all_parked(net::Time now) {
  if (turn_) return;
  std::erase_if(parked_, [&](const auto& entry) {
    std::optional<Message> answer;
    try {
      answer = answer_parked(entry.second, now);
    } catch (const std::exception& error) {
      answer = reply(entry.second.request, to_failure(error));
    }
    if (answer) send(std::move(*answer));
    return answer.has_value();
  });
}

net::Time Service::deadline() const {
  if (has_work()) return {};
  net::Time earliest = std::min(next_sweep_, next_save_poll_);
  for (const auto& [client, parked] : parked_) {
    if (!turn_) earliest = std::min(earliest, parked.until);
  }
  return earliest;
}

Outbox Service::tick(net::Time now) {
  if (has_work()) work();
  if (now >= next_sweep_) sweep(now);
  if (now >= next_save_poll_) {
    saves_.poll();
    next_save_poll_ = net::kNever;
  }
  if (next_save_poll_ == net::kNever && saves_.is_running()) {
    next_save_poll_ = now + kSavePollInterval;
  }
  answer_all_parked(now);
  return flush();
}

void Service::sweep(net::Time now) {
  bool more = mailroom_.sweep();
  more |= sequencer_.sweep();
  more |= admission_.sweep(out_);
  more |= saves_.sweep();
  more |= publications_.sweep();
  next_sweep_ = more ? now + kSweepInterval : net::kNever;
}

int64_t Service::staged_bytes() const {
  uint64_t bytes = mailroom_.arriving_bytes();
  for (const auto& [ticket, staged] : staged_) bytes += data_bytes(staged.request);
  return static_cast<int64_t>(bytes);
}

void Service::send(Message reply) {
  traffic_.tensor_bytes_sent += tensor_bytes(reply);
  admission_.release(reply.ticket(), out_);
  mailroom_.send(std::move(reply), out_);
}

Outbox Service::flush() {
  Agenda& agenda = sequencer_.agenda();
  for (Turn& turn : std::exchange(agenda.turns, {})) {
    for (const Ticket& ticket : turn.order.tickets) mailroom_.close(ticket);
    queue_.issue(std::move(turn), out_);
  }
  for (Message& reply : std::exchange(agenda.replies, {})) send(std::move(reply));
  return std::exchange(out_, {});
}

}  // namespace shoal::ps
