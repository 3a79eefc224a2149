#include "ps/server/mailroom.h"

#include "common/error.h"

namespace shoal::ps {

bool Mailroom::SeenIds::contains(uint64_t id) const {
  return id <= highest_ && (highest_ - id >= below_.size() || below_[highest_ - id]);
}

void Mailroom::SeenIds::insert(uint64_t id) {
  if (id > highest_) below_ <<= id - std::exchange(highest_, id);
  if (highest_ - id < below_.size()) below_.set(highest_ - id);
}

std::optional<Message> Mailroom::receive(Message message, Outbox& out) {
  const Ticket ticket = message.ticket();
  if (ticket.client == 0 || ticket.id == 0) throw PeerError("the request has no sender or no id");
  if (message.epoch != cluster_.epoch) {
    throw PeerError("the request is for membership epoch {}, not {}: connect again", message.epoch,
                    cluster_.epoch);
  }
  SeenIds& seen = seen_[ticket.client];
  seen.idle_sweeps = 0;
  if (const auto* credit = std::get_if<Credit>(&message.body)) {
    if (const auto found = leaving_.find(ticket); found != leaving_.end()) {
      found->second.idle_sweeps = 0;
      found->second.flow.credit(*credit, out);
      if (found->second.flow.done()) leaving_.erase(found);
    }
    return std::nullopt;
  }
  if (seen.contains(ticket.id)) return std::nullopt;
  std::optional<Message> whole;
  if (message.is<Chunk>() || !message.sizes.empty()) {
    auto& transfer = arriving_.try_emplace(ticket, message.peer, Inflow()).first->second;
    transfer.idle_sweeps = 0;
    try {
      whole = transfer.flow.add(std::move(message), out);
    } catch (...) {
      close(ticket);
      throw;
    }
  } else {
    whole = std::move(message);
  }
  if (whole) close(ticket);
  return whole;
}

void Mailroom::send(Message reply, Outbox& out) {
  if (!is_long(reply) || (shares_memory_ && shares_memory_(reply.peer))) {
    return out.push_back(std::move(reply));
  }
  const Ticket ticket = reply.ticket();
  Transfer<Outflow> transfer{reply.peer, Outflow(std::move(reply), out)};
  // A client waits for one reply at a time, so it has given up on any earlier one.
  leaving_.erase(leaving_.lower_bound({ticket.client, 0}), leaving_.lower_bound(ticket));
  if (!transfer.flow.done()) leaving_.emplace(ticket, std::move(transfer));
}

void Mailroom::close(const Ticket& ticket) {
  seen_[ticket.client].insert(ticket.id);
  arriving_.erase(ticket);
}

void Mailroom::forget(const std::string& peer) {
  const auto is_theirs = [&](const auto& entry) { return entry.second.peer == peer; };
  std::erase_if(arriving_, is_theirs);
  std::erase_if(leaving_, is_theirs);
}

bool Mailroom::sweep() {
  bool more = false;
  const auto has_expired = [&](uint64_t client, int& idle_sweeps) {
    if (cluster_.is_worker(client)) return false;
    more = true;
    return ++idle_sweeps > kPatienceSweeps;
  };
  const auto sweep_transfers = [&](auto& transfers) {
    std::erase_if(transfers,
                  [&](auto& it) { return has_expired(it.first.client, it.second.idle_sweeps); });
  };
  sweep_transfers(arriving_);
  sweep_transfers(leaving_);
  std::erase_if(seen_, [&](auto& it) { return has_expired(it.first, it.second.idle_sweeps); });
  return more;
}

int64_t Mailroom::arriving_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [ticket, transfer] : arriving_) bytes += transfer.flow.bytes();
  return static_cast<int64_t>(bytes);
}

}  // namespace shoal::ps
