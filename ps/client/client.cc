#include "ps/client/client.h"

#include "common/net/socket_channel.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/client/requests.h"
#include "ps/client/router.h"

namespace shoal::ps {
namespace {

constexpr size_t kMaxGatherBytes = size_t{256} << 20;
// Chunks of initial values that a server may be behind, which bounds the memory in flight.
constexpr size_t kFillWindow = 2;

void expect_done(const Message& reply) { body_of<Done>(reply); }

void check_initial_values(const Layout& layout, std::span<const TensorSourcePtr> initial) {
  for (int id = 0; id < layout.size(); ++id) {
    const ParameterConfig& config = layout.config(id);
    if (config.kind == ParameterKind::kDynamicTable) continue;
    const TensorSource* source = id < std::ssize(initial) ? initial[id].get() : nullptr;
    if (source == nullptr || source->dtype() != DType::kFloat32 ||
        source->shape() != config.shape) {
      throw InputError("'{}' needs float32 initial values of shape {}", config.name,
                       to_string(config.shape));
    }
  }
}

}  // namespace

// The shell around Requests and Router: it owns the channel, and is the only part that waits.
class Client::Impl {
 public:
  Impl(ClientOptions client_options, std::unique_ptr<net::Channel> transport)
      : options(std::move(client_options)),
        requests(options.rank, options.timeout),
        channel_(std::move(transport)) {}

  void tell(Message message) { channel_->send(encode(std::move(message))); }

  void ask(Message request, std::string awaited, Requests::OnReply on_reply = expect_done) {
    tell(requests.open(std::move(request), std::move(awaited), std::move(on_reply),
                       channel_->now()));
  }

  // Receives until no more than `most` requests are pending.
  void settle(size_t most = 0) {
    try {
      while (requests.pending() > most) {
        if (auto envelope = channel_->receive(requests.deadline())) {
          requests.receive(decode(std::move(*envelope)));
        } else {
          for (Message& probe : requests.check_deadline(channel_->now())) tell(std::move(probe));
        }
      }
    } catch (...) {
      requests.abandon();
      unconfirmed_step.reset();
      throw;
    }
  }

  void call_coordinator(Body body, std::string awaited, Requests::OnReply on_reply = expect_done,
                        std::vector<net::Frame> data = {}) {
    ask({options.coordinator_address, 0, std::move(body), std::move(data)}, std::move(awaited),
        std::move(on_reply));
    settle();
  }

  void call_servers(const Body& body, const std::string& awaited) {
    for (const std::string& address : cluster.servers) {
      ask({.peer = address, .body = body}, awaited);
    }
    settle();
  }

  void stream(int parameter, const TensorSource& source) {
    const int64_t width = router().layout().placement(parameter).width();
    const std::string awaited =
        fmt::format("take the values of '{}'", router().layout().config(parameter).name);
    int64_t sent = 0;
    source.for_each_chunk([&](int64_t, const Tensor& chunk) {
      const Fill fill{parameter, {sent, sent + chunk.size() / width}};
      for (Message& message : router().split_fill(fill, chunk.values<const float>())) {
        ask(std::move(message), awaited);
      }
      sent = fill.rows.end;
      settle(kFillWindow * cluster.servers.size());
    });
  }

  Router& router() {
    if (!routes) throw InputError("the client has no parameters: create, restore or attach first");
    return *routes;
  }

  void require_first_worker(std::string_view action) const {
    if (options.rank != 0) throw InputError("only worker 0 may {}", action);
  }

  ClientOptions options;
  Requests requests;
  Welcome cluster;
  std::optional<Router> routes;
  int64_t seen_version = -1;                // Every server has reached it.
  std::optional<int64_t> unconfirmed_step;  // Pushed, and perhaps still in our queues.
  int64_t gather_round = 0;
  bool left = false;

 private:
  std::unique_ptr<net::Channel> channel_;
};

Client::Client(const ClientOptions& options) : Client(options, net::open_channel()) {}

Client::Client(const ClientOptions& options, std::unique_ptr<net::Channel> channel)
    : impl_(std::make_unique<Impl>(options, std::move(channel))) {
  impl_->requests.name_coordinator(options.coordinator_address);
  impl_->call_coordinator(Join{.rank = options.rank}, "send the shard map",
                          [&](const Message& reply) { impl_->cluster = body_of<Welcome>(reply); });
  impl_->requests.name_servers(impl_->cluster.servers);
}

Client::~Client() = default;

int Client::workers() const { return impl_->cluster.workers; }

int Client::servers() const { return static_cast<int>(impl_->cluster.servers.size()); }

void Client::attach(std::vector<ParameterConfig> parameters) {
  impl_->routes.emplace(Layout(std::move(parameters)), impl_->cluster);
}

void Client::create(std::vector<ParameterConfig> parameters,
                    std::span<const TensorSourcePtr> initial) {
  impl_->require_first_worker("create parameters");
  attach(std::move(parameters));
  const Layout& layout = impl_->router().layout();
  check_initial_values(layout, initial);
  impl_->call_servers(Create{.parameters = layout.parameters()}, "create the parameters");
  for (int id = 0; id < layout.size(); ++id) {
    if (layout.config(id).kind != ParameterKind::kDynamicTable) impl_->stream(id, *initial[id]);
  }
  impl_->settle();
  impl_->call_servers(Start{}, "start");
  impl_->seen_version = 0;
}

int64_t Client::restore(std::vector<ParameterConfig> parameters, const Path& checkpoint) {
  impl_->require_first_worker("restore a checkpoint");
  attach(std::move(parameters));
  const Layout& layout = impl_->router().layout();
  const Checkpoint saved(checkpoint);
  saved.require_match(layout);
  impl_->call_servers(Create{layout.parameters(), std::filesystem::absolute(checkpoint).string()},
                      fmt::format("load {}", checkpoint.string()));
  impl_->call_servers(Start{}, "start");
  return impl_->seen_version = saved.manifest().version;
}

StepOutcome Client::pull(int64_t version, std::span<const Read> reads, ReadMode mode) {
  Router& router = impl_->router();
  std::vector<Message> messages =
      router.split_pull({impl_->options.rank, version, mode, router.layout().fingerprint()}, reads);
  const std::string awaited = fmt::format("send version {}", version);
  if (impl_->unconfirmed_step && *impl_->unconfirmed_step < version)
    impl_->unconfirmed_step.reset();
  StepOutcome outcome;
  for (int server = 0; server < servers(); ++server) {
    impl_->ask(std::move(messages[server]), awaited, [&, server](const Message& reply) {
      outcome = body_of<Values>(reply).outcome;
      router.merge_reply(server, reply, reads);
    });
  }
  impl_->settle();
  impl_->seen_version = std::max(impl_->seen_version, version);
  return outcome;
}

void Client::push(int64_t step, std::span<const Gradient> gradients, const SliceReport& report,
                  std::optional<double>) {
  std::vector<Message> messages = impl_->router().split_push(
      {impl_->options.rank, step, report, {}, impl_->cluster.epoch}, gradients);
  // A server stages only its open step, which is what bounds its memory.
  if (step > impl_->seen_version) wait(step);
  for (Message& message : messages) impl_->tell(std::move(message));
  if (step == impl_->seen_version) impl_->unconfirmed_step = step;
}

Path Client::save(int64_t version, const Path& folder, std::string_view trainer_state) {
  impl_->require_first_worker("save a checkpoint");
  if (version > impl_->seen_version) wait(version);
  PendingCheckpoint pending(folder, servers());
  for (int server = 0; server < servers(); ++server) {
    const std::string path = pending.order(server).file;
    impl_->ask({.peer = impl_->cluster.servers[server], .body = Save{version, path}},
               "write " + path, [](const Message& reply) { body_of<Saved>(reply); });
  }
  impl_->settle();
  return pending.commit(version, trainer_state);
}

std::vector<std::string> Client::all_gather(std::string_view bytes) {
  if (bytes.size() > kMaxGatherBytes) {
    throw InputError("cannot gather {} bytes: the limit is {}", bytes.size(), kMaxGatherBytes);
  }
  std::vector<std::string> parts;
  const auto collect = [&](const Message& reply) {
    expect_done(reply);
    for (const net::Frame& frame : reply.data) {
      parts.emplace_back(frame.as<char>().begin(), frame.as<char>().end());
    }
  };
  impl_->call_coordinator(Gather{impl_->options.rank, impl_->gather_round++},
                          "gather from every worker", collect,
                          {net::Frame::copy_of(std::span(bytes))});
  return parts;
}

void Client::leave() {
  if (std::exchange(impl_->left, true)) return;
  // The others still need our last push, which closing the channel would drop.
  if (impl_->unconfirmed_step) wait(*impl_->unconfirmed_step + 1);
  impl_->call_coordinator(Leave{impl_->options.rank}, "confirm that it left");
}

}  // namespace shoal::ps
