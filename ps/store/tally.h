#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "common/error.h"
#include "common/net/channel.h"

namespace shoal::ps {

// What the servers tell each other before a change is a run of 64-bit words. Each knows from the
// change what they mean, so they carry no labels.
class TallyWriter {
 public:
  template <typename T>
  void put(const T& value) {
    static_assert(sizeof(T) % sizeof(int64_t) == 0);
    const size_t at = words_.size();
    const size_t bytes = sizeof(T);
    words_.resize(at + bytes / sizeof(int64_t));
    std::memcpy(&words_[at], &value, sizeof(T));
  }

  net::Frame frame() const { return net::Frame::copy_of<int64_t>(words_); }

 private:
  std::vector<int64_t> words_;
};

// Throws PeerError if the tally is not as long as expected.
class TallyReader {
 public:
  explicit TallyReader(const net::Frame& frame) : bytes_(frame.bytes()) {}

  template <typename T>
  T get() {
    if (bytes_.size() < sizeof(T)) refuse();
    T value;
    std::memcpy(static_cast<void*>(&value), bytes_.data(), sizeof(T));
    bytes_ = bytes_.subspan(sizeof(T));
    return value;
  }

  void expect_end() const {
    if (!bytes_.empty()) refuse();
  }

 private:
  [[noreturn]] static void refuse() { throw PeerError("the servers were given different changes"); }

  std::span<const std::byte> bytes_;
};

}  // namespace shoal::ps
