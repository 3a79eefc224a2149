#pragma once

#include <gtest/gtest.h>

#include "common/error.h"
#include "common/net/socket_channel.h"

namespace shoal::net {

inline Envelope next(Channel& channel) {
  return channel.receive(channel.now() + std::chrono::minutes(1)).value();
}

inline Frame filled(size_t size, uint8_t value, const Allocator& allocator = {}) {
  auto [frame, bytes] = Frame::allocate<uint8_t>(size, allocator);
  std::ranges::fill(bytes, value);
  return frame;
}

inline bool holds(const Frame& frame, uint8_t value) {
  return std::cmp_equal(std::ranges::count(frame.as<uint8_t>(), value), frame.size());
}

}  // namespace shoal::net
