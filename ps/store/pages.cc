#include "ps/store/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace shoal::ps {

void Pages::reserve(size_t bytes) {
  if (bytes <= bytes_) return;
  bytes = std::max(bytes, bytes_ + bytes_ / 2);
  const bool huge = bytes >= huge_from_;
  // The kernel aligns a mapping to huge pages if its length is a multiple of them.
  if (huge) bytes = (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  void* memory = memory_ == nullptr ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                                    : ::mremap(memory_, bytes_, bytes, MREMAP_MAYMOVE);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  if (huge) ::madvise(memory, bytes, MADV_HUGEPAGE);
  memory_ = memory;
  bytes_ = bytes;
}

void Pages::release() {
  if (memory_ != nullptr) ::munmap(memory_, bytes_);
  memory_ = nullptr;
  bytes_ = 0;
}

}  // namespace shoal::ps
