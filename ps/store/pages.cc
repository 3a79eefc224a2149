#include "ps/store/pages.h"

#include <sys/mman.h>

#include <algorithm>

namespace shoal::ps {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
// A huge page is resident as a whole, which a small table would notice.
constexpr size_t kHugeFromBytes = 8 * kHugePageBytes;

}  // namespace

Pages::~Pages() {
  if (memory_ != nullptr) ::munmap(memory_, bytes_);
}

bool Pages::reserve(size_t count) {
  size_t bytes = count * sizeof(float);
  if (bytes <= bytes_) return true;
  bytes = std::max(bytes, bytes_ + bytes_ / 2);
  const bool huge = bytes >= kHugeFromBytes;
  // The kernel aligns a mapping to huge pages if its length is a multiple of them.
  if (huge) bytes = (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  void* memory = memory_ == nullptr ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                    : ::mremap(memory_, bytes_, bytes, MREMAP_MAYMOVE);
  if (memory == MAP_FAILED) return false;
  if (huge) ::madvise(memory, bytes, MADV_HUGEPAGE);
  memory_ = memory;
  bytes_ = bytes;
  return true;
}

}  // namespace shoal::ps
