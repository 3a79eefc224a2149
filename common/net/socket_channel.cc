#include "common/net/socket_channel.h"

#include <malloc.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <zmq.hpp>

#include "common/error.h"

namespace shoal::net {
namespace {

using std::chrono::milliseconds;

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

// Empty unless the address is a socket file.
std::string socket_file(const std::string& address) {
  return address.starts_with("ipc://") && !address.starts_with("ipc://@") ? address.substr(6) : "";
}

// ZeroMQ would delete whatever is at the path. Only the socket of a dead process may go.
bool is_taken(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::exists(path, missing)) return false;
  if (!std::filesystem::is_socket(path, missing)) return true;
  sockaddr_un target{.sun_family = AF_UNIX};
  path.copy(target.sun_path, sizeof(target.sun_path) - 1);
  const int probe = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool abandoned =
      ::connect(probe, reinterpret_cast<const sockaddr*>(&target), sizeof(target)) != 0 &&
      errno == ECONNREFUSED;
  ::close(probe);
  return !abandoned;
}

class SocketChannel final : public Channel {
 public:
  SocketChannel() { keep_freed_messages(); }
  ~SocketChannel() override {
    links_.clear();
    context_.close();
    if (!socket_file_.empty()) ::unlink(socket_file_.c_str());
  }

  std::string bind(const std::string& address) {
    if (is_taken(socket_file(address))) {
      throw IoError("cannot listen on {}: Address already in use", address);
    }
    zmq::socket_t socket(context_, zmq::socket_type::router);
    socket.set(zmq::sockopt::linger, 3000);
    try {
      socket.bind(address);
    } catch (const zmq::error_t& error) {
      throw IoError("cannot listen on {}: {}", address, error.what());
    }
    socket_file_ = socket_file(address);
    return add("", std::move(socket)).get(zmq::sockopt::last_endpoint);
  }

  void send(const Envelope& envelope) override {
    const bool is_reply = envelope.peer.starts_with(kCallerMark);
    zmq::socket_t& socket = is_reply ? links_.front().socket : connection(envelope.peer);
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

  std::optional<Envelope> receive(Time deadline) override {
    while (true) {
      const int ready = despite_signals([&] { return zmq::poll(polled_, time_left(deadline)); });
      if (ready == 0 && now() >= deadline) return std::nullopt;
      // In turns, so that a busy link cannot starve the others.
      for (size_t tried = 0; tried < links_.size(); ++tried) {
        turn_ = (turn_ + 1) % links_.size();
        if ((polled_[turn_].revents & ZMQ_POLLIN) != 0) return take(links_[turn_]);
      }
    }
  }

  Time now() const override { return std::chrono::steady_clock::now(); }

 private:
  struct Link {
    std::string address;  // Empty for the listening socket, which comes first.
    zmq::socket_t socket;
  };

  zmq::socket_t& add(const std::string& address, zmq::socket_t socket) {
    polled_.push_back({.socket = socket.handle(), .events = ZMQ_POLLIN});
    return links_.emplace_back(address, std::move(socket)).socket;
  }

  zmq::socket_t& connection(const std::string& address) {
    for (Link& link : links_) {
      if (!address.empty() && link.address == address) return link.socket;
    }
    zmq::socket_t socket(context_, zmq::socket_type::dealer);
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::reconnect_ivl, 10);
    socket.set(zmq::sockopt::reconnect_ivl_max, 250);
    try {
      socket.connect(address);
    } catch (const zmq::error_t& error) {
      throw InputError("cannot connect to '{}': {}", address, error.what());
    }
    return add(address, std::move(socket));
  }

  milliseconds time_left(Time deadline) const {
    return std::clamp<milliseconds>(std::chrono::ceil<milliseconds>(deadline - now()),
                                    milliseconds(0), std::chrono::hours(1));
  }

  static Envelope take(Link& link) {
    Envelope envelope{.peer = link.address};
    for (bool more = true; more;) {
      zmq::message_t part;
      despite_signals([&] { return link.socket.recv(part, zmq::recv_flags::dontwait); });
      more = part.more();
      if (envelope.peer.empty()) {
        envelope.peer = kCallerMark + part.to_string();
      } else {
        envelope.frames.push_back(to_frame(std::move(part)));
      }
    }
    return envelope;
  }

  zmq::context_t context_;
  std::vector<Link> links_;
  std::vector<zmq::pollitem_t> polled_;  // One for each link.
  size_t turn_ = 0;
  std::string socket_file_;
};

}  // namespace

std::unique_ptr<Channel> open_channel(const ChannelOptions&) {
  return std::make_unique<SocketChannel>();
}

Listener listen(const std::string& address, const ChannelOptions&) {
  auto channel = std::make_unique<SocketChannel>();
  std::string bound = channel->bind(address);
  return {std::move(channel), std::move(bound)};
}

}  // namespace shoal::net
