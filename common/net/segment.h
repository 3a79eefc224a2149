#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "common/descriptor.h"

namespace shoal::net {

// A mapping of shared memory. The memory has no name: it is reached only through a descriptor, and
// the kernel frees it when the last process that has it ends. Its size is sealed, so that no
// process can make another fault.
class Segment {
 public:
  enum class Access { kRead, kWrite };

  // Zeros, which take memory only once touched. Null if the system refuses.
  static std::shared_ptr<Segment> create(size_t bytes);
  // Maps a peer's segment. Null if it is not sealed, or the system refuses.
  static std::shared_ptr<Segment> map(const Descriptor& file, Access access);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  std::span<std::byte> bytes() const { return bytes_; }
  // Only a segment that this process created has one.
  int descriptor() const { return file_.get(); }
  // Frees the pages now, even if a peer still maps them.
  void discard();

 private:
  explicit Segment(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
  Descriptor file_;
};

}  // namespace shoal::net
