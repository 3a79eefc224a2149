#include "common/net/zmq_links.h"

#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <zmq.hpp>

#include "common/error.h"
#include "common/net/local_socket.h"

namespace shoal::net {
namespace {

// Starts the name of a peer that connected to us. No address does.
constexpr char kCallerMark = '#';
// Up to this size, a copy is cheaper than sharing.
constexpr size_t kSmallFrameBytes = 256;

// ZeroMQ mallocs every frame that it receives. By default glibc hands such blocks back to the
// kernel when they are freed, and every step would fault all their pages in again.
void keep_freed_messages() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

template <typename Call>
auto despite_signals(const Call& call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw IoError("a socket failed: {}", error.what());
    }
  }
}

zmq::message_t to_message(const Frame& frame) {
  if (frame.size() <= kSmallFrameBytes) return {frame.bytes().data(), frame.size()};
  const auto release = [](void*, void* held) { delete static_cast<Frame*>(held); };
  return {const_cast<std::byte*>(frame.bytes().data()), frame.size(), release, new Frame(frame)};
}

Frame to_frame(zmq::message_t message) {
  // Short frames point into the buffer that a read filled, at any offset.
  if (message.size() <= kSmallFrameBytes || reinterpret_cast<uintptr_t>(message.data()) % 8 != 0) {
    return Frame::copy_of(std::span<const std::byte>(message.data<std::byte>(), message.size()));
  }
  const auto owner = std::make_shared<zmq::message_t>(std::move(message));
  return {{owner->data<std::byte>(), owner->size()}, owner};
}

// One socket: the one that listens, or one that connects to `address`.
class ZmqLink {
 public:
  ZmqLink(zmq::context_t& context, std::string address, bool report_disconnections)
      : address_(std::move(address)),
        socket_(context, address_.empty() ? zmq::socket_type::router : zmq::socket_type::dealer) {
    socket_.set(zmq::sockopt::linger, address_.empty() ? 3000 : 0);
    socket_.set(zmq::sockopt::reconnect_ivl, 10);
    socket_.set(zmq::sockopt::reconnect_ivl_max, 250);
    if (!report_disconnections) return;
    const std::string events = fmt::format("inproc://{}", socket_.handle());
    zmq_socket_monitor(socket_.handle(), events.c_str(), ZMQ_EVENT_DISCONNECTED);
    monitor_ = zmq::socket_t(context, zmq::socket_type::pair);
    monitor_.set(zmq::sockopt::rcvhwm, 0);
    monitor_.connect(events);
  }

  // ZeroMQ's thread would block on an event that has no reader.
  ~ZmqLink() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

  zmq::socket_t& socket() { return socket_; }
  bool has_notices() const { return !gone_.empty(); }

  void add_to(std::vector<zmq::pollitem_t>& polled) {
    first_item_ = polled.size();
    polled.push_back({.socket = socket_.handle(), .events = ZMQ_POLLIN});
    if (monitor_) polled.push_back({.socket = monitor_.handle(), .events = ZMQ_POLLIN});
  }

  // One envelope at a time, so that a busy link cannot starve the others. Notices come when there
  // is none, so that they follow a peer's last words.
  void collect(std::span<const zmq::pollitem_t> polled, std::deque<Envelope>& arrived) {
    if (polled[first_item_].revents != 0) {
      arrived.push_back(take());
    } else {
      for (std::string& peer : std::exchange(gone_, {})) arrived.push_back({std::move(peer)});
    }
    if (monitor_ && polled[first_item_ + 1].revents != 0) read_events();
  }

 private:
  static bool receive(zmq::socket_t& socket, zmq::message_t& part) {
    return despite_signals([&] { return socket.recv(part, zmq::recv_flags::dontwait); })
        .has_value();
  }

  Envelope take() {
    Envelope envelope{.peer = address_};
    for (bool more = true; more;) {
      zmq::message_t part;
      receive(socket_, part);
      more = part.more();
      if (envelope.peer.empty()) {
        envelope.peer = kCallerMark + part.to_string();
        continue;
      }
      if (monitor_ && address_.empty() && !callers_.contains(envelope.peer)) {
        // First, because an earlier caller may have had the same descriptor.
        read_events();
        callers_[envelope.peer] = zmq_msg_get(part.handle(), ZMQ_SRCFD);
      }
      envelope.frames.push_back(to_frame(std::move(part)));
    }
    return envelope;
  }

  // An event is a 16-bit kind and the connection's descriptor, and then a part with the address.
  void read_events() {
    for (zmq::message_t part; receive(monitor_, part); receive(monitor_, part)) {
      int32_t descriptor = 0;
      std::memcpy(&descriptor, part.data<std::byte>() + sizeof(uint16_t), sizeof(descriptor));
      if (!address_.empty()) gone_ = {address_};
      std::erase_if(callers_, [&](const auto& caller) {
        if (caller.second == descriptor) gone_.push_back(caller.first);
        return caller.second == descriptor;
      });
    }
  }

  std::string address_;
  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  std::map<std::string, int> callers_;  // The descriptors of their connections.
  std::vector<std::string> gone_;
  size_t first_item_ = 0;
};

}  // namespace

struct ZmqLinks::Sockets {
  bool report_disconnections;
  zmq::context_t context;
  std::map<std::string, ZmqLink> links;  // By address, which is empty for the listening one.
  std::vector<zmq::pollitem_t> polled;
  std::string socket_file;

  zmq::socket_t& open(const std::string& address) {
    return links.try_emplace(address, context, address, report_disconnections)
        .first->second.socket();
  }

  zmq::socket_t& connection(const std::string& address) {
    if (address.empty()) throw InputError("cannot connect to an empty address");
    if (const auto link = links.find(address); link != links.end()) return link->second.socket();
    try {
      zmq::socket_t& socket = open(address);
      socket.connect(address);
      return socket;
    } catch (const zmq::error_t& error) {
      links.erase(address);
      throw InputError("cannot connect to '{}': {}", address, error.what());
    }
  }
};

ZmqLinks::ZmqLinks(bool report_disconnections) : sockets_(new Sockets{report_disconnections}) {
  keep_freed_messages();
}

ZmqLinks::~ZmqLinks() {
  sockets_->links.clear();
  sockets_->context.close();
  if (!sockets_->socket_file.empty()) ::unlink(sockets_->socket_file.c_str());
}

std::string ZmqLinks::bind(const std::string& address) {
  // ZeroMQ would delete whatever is at the path.
  if (is_taken(socket_file(address))) {
    throw IoError("cannot listen on {}: Address already in use", address);
  }
  try {
    zmq::socket_t& socket = sockets_->open("");
    socket.bind(address);
    sockets_->socket_file = socket_file(address);
    return socket.get(zmq::sockopt::last_endpoint);
  } catch (const zmq::error_t& error) {
    throw IoError("cannot listen on {}: {}", address, error.what());
  }
}

bool ZmqLinks::knows(const std::string& peer) const {
  return peer.starts_with(kCallerMark) || sockets_->links.contains(peer);
}

void ZmqLinks::send(const Envelope& envelope) {
  const bool is_reply = envelope.peer.starts_with(kCallerMark) && sockets_->links.contains("");
  zmq::socket_t& socket =
      is_reply ? sockets_->links.at("").socket() : sockets_->connection(envelope.peer);
  const auto send_part = [&](zmq::message_t part, bool more) {
    const auto flags =
        zmq::send_flags::dontwait | (more ? zmq::send_flags::sndmore : zmq::send_flags::none);
    if (!despite_signals([&] { return socket.send(part, flags); })) {
      throw PeerError("{} takes no more messages", envelope.peer);
    }
  };
  if (is_reply) send_part({envelope.peer.data() + 1, envelope.peer.size() - 1}, true);
  for (const Frame& frame : envelope.frames) {
    send_part(to_message(frame), &frame != &envelope.frames.back());
  }
}

void ZmqLinks::wait(std::span<pollfd> others, std::chrono::milliseconds timeout,
                    std::deque<Envelope>& arrived) {
  std::vector<zmq::pollitem_t>& polled = sockets_->polled;
  polled.clear();
  for (const pollfd& other : others) {
    const int events = (other.events & POLLOUT) != 0 ? ZMQ_POLLIN | ZMQ_POLLOUT : ZMQ_POLLIN;
    polled.push_back({.fd = other.fd, .events = static_cast<short>(events)});
  }
  for (auto& [address, link] : sockets_->links) {
    link.add_to(polled);
    if (link.has_notices()) timeout = {};
  }
  if (zmq_poll(polled.data(), static_cast<int>(polled.size()), timeout.count()) < 0) {
    if (errno == EINTR) return;
    throw IoError("a socket failed: {}", zmq_strerror(errno));
  }
  for (size_t i = 0; i < others.size(); ++i) {
    const short events = polled[i].revents;
    others[i].revents = static_cast<short>(((events & ZMQ_POLLOUT) != 0 ? POLLOUT : 0) |
                                           ((events & ~ZMQ_POLLOUT) != 0 ? POLLIN : 0));
  }
  for (auto& [address, link] : sockets_->links) link.collect(polled, arrived);
}

}  // namespace shoal::net
