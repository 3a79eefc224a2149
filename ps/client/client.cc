#include "ps/client/client.h"

#include <cmath>

#include "common/net/socket_channel.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/client/pending_save.h"
#include "ps/client/push_packer.h"
#include "ps/client/reading.h"

namespace shoal::ps {
namespace {

constexpr size_t kMaxGatherBytes = size_t{256} << 20;
// Chunks of initial values that a server may be behind, which bounds the memory in flight.
constexpr size_t kFillWindow = 2;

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

struct Client::Impl {
  struct Saving {
    std::unique_ptr<PendingSave> files;
    int64_t step = 0;
    std::string trainer_state;
  };

  struct Division {
    Router router;
    PushPacker packer;
  };

  Impl(const ClientOptions& options, std::unique_ptr<net::Channel> channel)
      : connection(options, Join::As::kWorker, std::move(channel)), packer(options.compression) {}

  int rank() const { return connection.options().rank; }
  bool is_lockstep() const { return connection.options().consistency.is_lockstep(); }

  Router& router() {
    if (!routes) throw InputError("the client has no parameters: create, restore or attach first");
    return *routes;
  }

  void require_first_worker(std::string_view action) const {
    if (rank() != 0) throw InputError("only worker 0 may {}", action);
  }

  void create(const std::string& checkpoint, const std::string& awaited) {
    const Create create{0, router().layout().parameters(), checkpoint};
    const auto on_reply = [](const Message& reply) {
      if (!reply.is<Done>()) throw PeerError("the parameters have been created already");
    };
    connection.ask_for_change(connection.to_each_server(create), {awaited, on_reply});
    connection.settle();
  }

  void stream(int parameter, const TensorSource& source) {
    const Placement& placement = router().layout().placement(parameter);
    const std::string awaited =
        fmt::format("take the values of '{}'", router().layout().config(parameter).name);
    int64_t sent = 0;
    source.for_each_chunk([&](int64_t, const Tensor& chunk) {
      const RowRange rows{sent, sent + chunk.size() / placement.width()};
      std::vector<Message> messages = connection.to_each_server(Fill{parameter, rows});
      const std::vector<Share> shares = router().split_rows(placement, rows);
      for (int server = 0; server < connection.servers(); ++server) {
        messages[server].data = {shares[server].pack(chunk.values<const float>(), placement.width(),
                                                     router().packing(server).allocator, sent)};
      }
      connection.ask_servers(std::move(messages),
                             [&](int) { return Connection::Expectation{awaited, expect_done}; });
      sent = rows.end;
      connection.settle(kFillWindow * connection.servers());
    });
  }

  void start(int64_t step) {
    connection.settle();
    connection.call_servers(connection.to_each_server(Start{}), "start");
    seen_step = step;
  }

  // One for each server, and then for each mirror.
  std::vector<Message> pack(const Push& push, std::span<const Gradient> gradients) {
    std::map<int, std::vector<Message>> by_parts;
    std::vector<Message> messages = packer.pack(router(), push, gradients);
    for (auto& [parts, other] : other_divisions) {
      by_parts[parts] = other.packer.pack(other.router, push, gradients);
    }
    messages.reserve(messages.size() + connection.cluster().mirrors.size());
    for (const MirrorSeat& mirror : connection.cluster().mirrors) {
      const bool is_alike = mirror.parts == connection.servers();
      messages.push_back((is_alike ? messages : by_parts[mirror.parts])[mirror.part]);
    }
    return messages;
  }

  // Keeps the outcome for the caller's next pull.
  void pull(int64_t step, std::span<const Read> reads, ReadMode mode) {
    Reading reading(router(), {.mode = mode,
                               .in_group = true,
                               .step = step,
                               .exact = is_lockstep(),
                               .fingerprint = router().layout().fingerprint()});
    for (const Read& read : reads) reading.add(read);
    // A failure ends the wish to see the last push through.
    const std::optional<int64_t> unconfirmed = std::exchange(unconfirmed_step, std::nullopt);
    unreported += reading.run(connection, fmt::format("send version {}", step)).outcome;
    if (unconfirmed >= step) unconfirmed_step = unconfirmed;
    seen_step = std::max(seen_step, unreported.step);
  }

  void reach(int64_t step) {
    if (step > seen_step && connection.servers() > 0) pull(step, {}, ReadMode::kTraining);
  }

  Connection connection;
  PushPacker packer;
  std::optional<Router> routes;
  std::map<int, Division> other_divisions;  // By number of parts, while shards move.
  StepOutcome unreported;
  int64_t seen_step = -1;  // This worker may push it.
  int64_t pushed_step = -1;
  std::optional<int64_t> unconfirmed_step;  // Pushed, and perhaps still in our queues.
  Saving saving;
  int64_t gather_round = 0;
  bool left = false;
};

Client::Client(const ClientOptions& options)
    : Client(options, net::open_channel({.transport = options.transport,
                                         .security = options.security,
                                         .report_disconnections = options.epoch != 0})) {}

Client::Client(const ClientOptions& options, std::unique_ptr<net::Channel> channel)
    : impl_(std::make_unique<Impl>(options, std::move(channel))) {
  if (servers() == 0) return;
  impl_->connection.call_lead(Enroll{{"", workers(), options.consistency}, options.rank},
                              "enroll it");
}

Client::~Client() = default;

int Client::workers() const { return impl_->connection.cluster().workers; }

int Client::servers() const { return impl_->connection.servers(); }

Traffic Client::traffic() const { return impl_->connection.traffic(); }

std::chrono::nanoseconds Client::waited() const { return impl_->connection.waited(); }

void Client::attach(std::vector<ParameterConfig> parameters) {
  Connection& connection = impl_->connection;
  impl_->routes = connection.make_router(Layout(std::move(parameters)));
  for (const MirrorSeat& mirror : connection.cluster().mirrors) {
    if (mirror.parts == servers() || impl_->other_divisions.contains(mirror.parts)) continue;
    impl_->other_divisions.try_emplace(
        mirror.parts, connection.make_mirror_router(impl_->routes->layout(), mirror.parts),
        PushPacker(connection.options().compression));
  }
}

void Client::create(std::vector<ParameterConfig> parameters,
                    std::span<const TensorSourcePtr> initial) {
  impl_->require_first_worker("create parameters");
  attach(std::move(parameters));
  const Layout& layout = impl_->router().layout();
  check_initial_values(layout, initial);
  impl_->create("", "create the parameters");
  for (int id = 0; id < layout.size(); ++id) {
    if (layout.config(id).kind != ParameterKind::kDynamicTable) impl_->stream(id, *initial[id]);
  }
  impl_->start(0);
}

int64_t Client::restore(std::vector<ParameterConfig> parameters, const Path& checkpoint,
                        std::span<const ParameterConfig> others) {
  impl_->require_first_worker("restore a checkpoint");
  attach(std::move(parameters));
  const Checkpoint saved(checkpoint);
  Layout all = impl_->router().layout();
  for (const ParameterConfig& config : others) all.add(config);
  saved.require_match(all);
  impl_->create(std::filesystem::absolute(checkpoint).string(), "load " + checkpoint.string());
  impl_->start(saved.manifest().version);
  return saved.manifest().version;
}

StepOutcome Client::pull(int64_t version, std::span<const Read> reads, ReadMode mode) {
  impl_->pull(version, reads, mode);
  return std::exchange(impl_->unreported, {});
}

void Client::push(int64_t step, std::span<const Gradient> gradients, const SliceReport& report,
                  std::optional<double> clip_norm) {
  if (step <= impl_->pushed_step) return;
  Push push{.in_group = true, .step = step, .report = report, .clip_norm = clip_norm.value_or(0)};
  if (!std::isfinite(report.loss_sum)) push.non_finite = "";
  std::vector<Message> messages = impl_->pack(push, gradients);
  // No worker has two pushes waiting, which is what bounds the servers' memory.
  impl_->reach(step);
  impl_->connection.ask_for_change(std::move(messages), {fmt::format("take step {}", step)});
  impl_->connection.settle();
  impl_->unconfirmed_step = impl_->pushed_step = step;
}

void Client::start_save(int64_t step, const Path& folder, std::string_view trainer_state,
                        int64_t increments, std::optional<WorkerParameters> others) {
  impl_->require_first_worker("save a checkpoint");
  finish_save(true);
  impl_->reach(step);
  impl_->saving = {
      std::make_unique<PendingSave>(impl_->connection, folder, step, increments, std::move(others)),
      step, std::string(trainer_state)};
}

std::optional<Path> Client::finish_save(bool wait) {
  if (!impl_->saving.files) return std::nullopt;
  // Whatever is thrown, this save is over.
  Impl::Saving saving = std::exchange(impl_->saving, {});
  if (saving.files->poll(wait)) return saving.files->commit(saving.step, saving.trainer_state);
  impl_->saving = std::move(saving);
  return std::nullopt;
}

void Client::publish(int64_t version, const NamedTensors& kept) {
  impl_->require_first_worker("publish a version");
  std::vector<Message> messages = impl_->connection.to_each_server(Publish{version});
  for (const auto& [name, values] : kept) {
    std::get<Publish>(messages[0].body).kept.push_back(name);
    messages[0].data.push_back(net::Frame::copy_of(values.values<const float>()));
  }
  impl_->connection.call_servers(std::move(messages), fmt::format("publish version {}", version));
}

std::vector<ParameterStatus> Client::parameter_status() {
  Connection& connection = impl_->connection;
  const Layout& layout = impl_->router().layout();
  std::vector<ParameterStatus> parameters(layout.size());
  for (const Report& report :
       connection.call_servers<Report>(connection.to_each_server(Inspect{}), "report")) {
    for (int id = 0; id < layout.size(); ++id) {
      parameters[id].info = {id, layout.config(id), report.versions.at(id)};
      parameters[id].rows += report.rows.at(id);
      parameters[id].bytes += report.bytes.at(id);
    }
  }
  return parameters;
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
  impl_->connection.ask_coordinator(Gather{impl_->rank(), impl_->gather_round++},
                                    {"gather from every worker", collect},
                                    {net::Frame::copy_of(std::span(bytes))});
  impl_->connection.settle();
  return parts;
}

std::vector<int> Client::roll_call(std::chrono::milliseconds patience) {
  Connection& connection = impl_->connection;
  connection.ask_coordinator(Gather{impl_->rank(), impl_->gather_round++},
                             {"gather from every worker", expect_done},
                             {net::Frame::copy_of(std::span<const char>())});
  Absent absent;
  if (connection.settle(0, connection.now() + patience)) return {};
  connection.ask_coordinator(Probe{}, {"name the absent workers", [&](const Message& reply) {
                                         absent = body_of<Absent>(reply);
                                       }});
  connection.settle(0, connection.now() + patience);
  return absent.workers;
}

void Client::leave() {
  if (std::exchange(impl_->left, true)) return;
  // The others still need our last push, which closing the channel would drop.
  if (impl_->unconfirmed_step) wait(*impl_->unconfirmed_step + 1);
  if (!impl_->is_lockstep()) impl_->connection.call_lead(Retire{}, "stop waiting for it");
  impl_->connection.ask_coordinator(Leave{impl_->rank()}, {"confirm that it left", expect_done});
  impl_->connection.settle();
}

}  // namespace shoal::ps
