#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace shoal::net {

using Time = std::chrono::steady_clock::time_point;
inline constexpr Time kNever = Time::max();

// Immutable bytes, aligned for their elements. Copies share them.
class Frame {
 public:
  Frame() = default;
  // `owner` keeps the bytes alive. With none, the caller does, for as long as they may be sent.
  Frame(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  // A frame and its uninitialised elements, which are to be written before it is sent.
  template <typename T>
  static std::pair<Frame, std::span<T>> allocate(size_t count) {
    if (count == 0) return {};
    const std::shared_ptr<void> memory(::operator new(count * sizeof(T)),
                                       [](void* bytes) { ::operator delete(bytes); });
    const std::span elements(static_cast<T*>(memory.get()), count);
    return {Frame(std::as_bytes(elements), memory), elements};
  }

  template <typename T>
  static Frame copy_of(std::span<const T> elements) {
    auto [frame, copy] = allocate<T>(elements.size());
    std::ranges::copy(elements, copy.begin());
    return std::move(frame);
  }

  std::span<const std::byte> bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }

  // The whole elements. A received frame is aligned to 8 bytes.
  template <typename T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

// Frames that arrive together or not at all.
struct Envelope {
  // The receiver when sending, the sender when receiving: an address that something listens on, or
  // an opaque name, good for replies, of a peer that connected to us.
  std::string peer;
  std::vector<Frame> frames;  // At least one.
};

// All that a process knows of the network and the clock, so that tests can simulate both. For one
// thread at a time.
class Channel {
 public:
  virtual ~Channel() = default;

  // Never blocks: the envelope is queued until the peer is up.
  virtual void send(const Envelope& envelope) = 0;
  // None once `deadline` has passed. Signals do not end the wait.
  virtual std::optional<Envelope> receive(Time deadline) = 0;
  virtual Time now() const = 0;
};

}  // namespace shoal::net
