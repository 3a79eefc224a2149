#include "ps/protocol/role.h"

#include "common/error.h"

namespace shoal::ps {
namespace {

Outbox answer(Role& role, net::Envelope envelope) {
  Message message{.peer = envelope.peer};
  try {
    message = decode(std::move(envelope));
  } catch (const PeerError& error) {
    return {reply(message, to_failure(error))};
  }
  return role.receive(message);
}

}  // namespace

void run_role(Role& role, net::Channel& channel) {
  const auto send = [&](Outbox outbox) {
    for (Message& message : outbox) channel.send(encode(std::move(message)));
  };
  send(role.start(channel.now()));
  while (!role.finished()) {
    if (auto envelope = channel.receive(role.deadline())) send(answer(role, std::move(*envelope)));
    role.check_deadline(channel.now());
  }
}

void check_rank(std::string_view role, int rank, size_t count) {
  if (rank < 0 || static_cast<size_t>(rank) >= count) {
    throw PeerError("there is no {0} {1}: the job's {0}s are 0 to {2}", role, rank, count - 1);
  }
}

void check_frame_count(const Message& message, size_t count) {
  if (message.data.size() != count) {
    throw PeerError("the message has {} data frames instead of {}", message.data.size(), count);
  }
}

}  // namespace shoal::ps
