#include "ps/membership/run.h"

#include <unistd.h>

#include <fstream>
#include <future>
#include <random>
#include <thread>

#include "common/net/socket_channel.h"
#include "ps/membership/keeper.h"

namespace shoal::ps {
namespace {

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

std::string slot_address(const std::string& first, int slot) {
  if (slot == 0) return first;
  if (!first.starts_with("tcp://")) return fmt::format("{}.{}", first, slot);
  const size_t start = first.rfind(':') + 1;
  const int port = std::stoi(first.substr(start));
  return first.substr(0, start) + std::to_string(port == 0 ? 0 : port + slot);
}

Message ask(const ClientOptions& options, Notice::Kind kind) {
  const auto channel = net::open_channel({.security = options.security});
  const net::Time deadline = channel->now() + options.timeout;
  std::optional<net::Envelope> envelope;
  // A coordinator that is restarted has lost the question.
  do {
    if (options.on_wait) options.on_wait();
    channel->send(encode({.peer = options.coordinator_address, .id = 1, .body = Notice{kind}}));
    envelope = channel->receive(std::min<net::Time>(deadline, channel->now() + 2 * kPulseInterval));
  } while (!envelope && channel->now() < deadline);
  if (!envelope) {
    throw TimeoutError("waited {} s for the coordinator at {}", in_seconds(options.timeout),
                       options.coordinator_address);
  }
  Message answer = decode(*std::move(envelope));
  if (const auto* failure = std::get_if<Failure>(&answer.body)) {
    throw_failure(*failure, "the coordinator at " + options.coordinator_address);
  }
  // The channel's memory goes with it.
  answer.data = {frame_of(text_of(answer))};
  return answer;
}

}  // namespace

Identity own_identity(Identity::Role role, std::string host, int number, int incarnation) {
  // A container that is started again has the same host name and process id.
  if (number == Identity::kJoined) incarnation = static_cast<int>(std::random_device()() % 100'000);
  return {role, number, incarnation, std::move(host), ::getpid()};
}

void run_director(DirectorOptions options, const DirectorSite& site) {
  options.resident_bytes = resident_bytes;
  options.job_id = uint64_t{std::random_device()()} + 1;
  Director director(std::move(options), LiveFolder(site.live_folder, site.checkpoints));
  const net::Listener listener =
      net::listen(site.listen_address, {.security = site.security, .report_disconnections = true});
  if (site.on_listening) site.on_listening(listener.address);
  run_role(director, *listener.channel);
}

void run_job_server(MemberOptions member, const ServerOptions& server) {
  member.resident_bytes = resident_bytes;
  std::vector<net::Listener> listeners(kSlots);
  for (int slot = 0; slot < kSlots; ++slot) {
    listeners[slot] =
        net::listen(slot_address(server.listen_address, slot), {.transport = server.transport,
                                                                .security = server.security,
                                                                .report_disconnections = true});
  }
  std::stop_source stop;
  const std::stop_callback pass_on(server.stop, [&] { stop.request_stop(); });
  const auto keep = [&](int slot) {
    // One slot that ends takes the others with it.
    const std::shared_ptr<void> at_end(nullptr, [&](void*) { stop.request_stop(); });
    const net::Listener listener = std::move(listeners[slot]);
    ServerOptions bound = server;
    bound.listen_address = listener.address;
    Keeper keeper(member, slot, std::move(bound), ServerHost::on(*listener.channel));
    run_role(keeper, *listener.channel, stop.get_token());
  };
  std::vector<std::future<void>> slots(kSlots);
  for (int slot = 0; slot < kSlots; ++slot)
    slots[slot] = std::async(std::launch::async, keep, slot);
  for (std::future<void>& slot : slots) slot.get();
}

struct Presence::Impl {
  Impl(MemberOptions options, const net::Security& security)
      : channel(net::open_channel({.security = security, .report_disconnections = true})),
        desk(std::move(options), [this] { channel->wake(); }),
        thread([this](const std::stop_token& stop) {
          try {
            run_role(desk, *channel, stop);
          } catch (...) {
            desk.fail(std::current_exception());
          }
        }) {}

  std::unique_ptr<net::Channel> channel;
  Desk desk;
  std::jthread thread;
};

Presence::Presence(MemberOptions options, const net::Security& security) {
  options.resident_bytes = resident_bytes;
  impl_ = std::make_unique<Impl>(std::move(options), security);
}

Presence::~Presence() = default;

Desk& Presence::desk() { return impl_->desk; }

Roster ask_roster(const ClientOptions& options) {
  return from_text<Roster>(text_of(ask(options, Notice::Kind::kAskRoster)));
}

std::string ask_job(const ClientOptions& options) {
  return std::string(text_of(ask(options, Notice::Kind::kAskJob)));
}

}  // namespace shoal::ps
