#include "ps/client/requests.h"

namespace shoal::ps {

void Requests::name_peer(const std::string& address, const std::string& name) {
  names_[address] = fmt::format("{} at {}", name, address);
}

std::string Requests::name_of(const std::string& address) const {
  const auto found = names_.find(address);
  return found == names_.end() ? address : found->second;
}

Message Requests::open(Message request, std::string awaited, OnReply on_reply, net::Time now) {
  request.id = ++last_id_;
  pending_[request.id] = {request.peer, std::move(awaited), std::move(on_reply), now + timeout_};
  return request;
}

void Requests::receive(const Message& message) {
  const auto* failure = std::get_if<Failure>(&message.body);
  const auto request = pending_.extract(message.id);
  // Id 0 is the answer to a push, or to a message that the peer could not read.
  if (!request && (message.id != 0 || failure == nullptr)) return;
  if (failure == nullptr) {
    request.mapped().on_reply(message);
  } else if (!request || failure->kind == Failure::Kind::kRefused) {
    throw_failure(*failure, name_of(message.peer));
  } else if (!failure_) {
    failure_ = message;
  }
  if (failure_ && pending_.empty()) {
    throw_failure(std::get<Failure>(failure_->body), name_of(failure_->peer));
  }
}

net::Time Requests::deadline() const {
  return pending_.empty() ? net::kNever : pending_.begin()->second.deadline;
}

void Requests::check_deadline(net::Time now) const {
  if (now < deadline()) return;
  const Request& oldest = pending_.begin()->second;
  throw TimeoutError("worker {} waited {} s for {} to {}", worker_, timeout_.count() / 1000.0,
                     name_of(oldest.peer), oldest.awaited);
}

void Requests::abandon() {
  pending_.clear();
  failure_.reset();
}

}  // namespace shoal::ps
