#include "ps/client/reading.h"

namespace shoal::ps {

Reading::Reading(const Router& router, const Pull& pull)
    : router_(router), messages_(router.servers(), {.body = pull}) {}

void Reading::add(const Read& read, int buffer, int64_t known_version) {
  Target target{router_.route(read.parameter, buffer, read.keys, read.bags, read.values.size()),
                read.values, known_version};
  if (read.bags.pooled()) target.sums.resize(router_.servers());
  for (int server = 0; server < router_.servers(); ++server) {
    Message& message = messages_[server];
    append_part({.parameter = read.parameter, .buffer = buffer, .known_version = known_version},
                router_.select(target.route, server), std::get<Pull>(message.body).parts,
                message.data);
  }
  targets_.push_back(std::move(target));
}

Values Reading::run(Connection& connection, const std::string& awaited) {
  connection.ask_servers(std::move(messages_), [&](int server) -> Connection::Expectation {
    return {awaited, [this, server](const Message& reply) { take_reply(server, reply); },
            [this, server](const Message& reply, size_t part, uint64_t offset, auto bytes) {
              check(server, reply, part);
              return place(server, part, offset, bytes);
            }};
  });
  connection.settle();
  for (size_t part = 0; part < targets_.size(); ++part) {
    const Target& target = targets_[part];
    if (target.route.bags.pooled() && result_.versions[part] != target.known_version)
      add_up(target);
  }
  return std::move(result_);
}

void Reading::check(int server, const Message& reply, size_t part) const {
  const std::vector<int64_t>& versions = body_of<Values>(reply).versions;
  if (versions.size() != targets_.size() || reply.data.size() != targets_.size()) {
    throw PeerError("server {} answered for the wrong number of parameters", server);
  }
  const Target& target = targets_[part];
  const size_t count =
      versions[part] == target.known_version ? 0 : target.route.value_count(server);
  if (frame_size(reply, part) != count * sizeof(float)) {
    throw PeerError("server {} sent the wrong number of values for '{}'", server,
                    router_.layout().config(target.route.parameter).name);
  }
}

// The sums of bags have to wait, to be added in the servers' order.
bool Reading::place(int server, size_t part, uint64_t offset,
                    std::span<const std::byte> bytes) const {
  const Target& target = targets_[part];
  if (target.route.bags.pooled()) return false;
  target.route.share(server).scatter(net::Frame(bytes, nullptr).as<float>(), offset / sizeof(float),
                                     target.route.width, target.values);
  return true;
}

void Reading::take_reply(int server, const Message& reply) {
  if (server == 0) result_ = body_of<Values>(reply);
  for (size_t part = 0; part < targets_.size(); ++part) {
    check(server, reply, part);
    if (!place(server, part, 0, reply.data[part].bytes())) {
      targets_[part].sums[server] = reply.data[part];
    }
  }
}

void Reading::add_up(const Target& target) const {
  std::ranges::fill(target.values, 0.0F);
  for (const net::Frame& frame : target.sums) {
    std::ranges::transform(frame.as<float>(), target.values, target.values.begin(), std::plus());
  }
  router_.take_means(target.route, target.values);
}

}  // namespace shoal::ps
