#pragma once

#include <cstddef>

namespace shoal::ps {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Zeroed bytes straight from the kernel. They take memory only once touched, and lie on huge pages
// when there are many, because random access to a table is otherwise bound by TLB misses.
class Pages {
 public:
  // A huge page is resident as a whole, which a small table would notice.
  explicit Pages(size_t huge_from_bytes = 16 * kHugePageBytes) : huge_from_(huge_from_bytes) {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { release(); }

  template <typename T>
  T* as() const {
    return static_cast<T*>(memory_);
  }
  size_t size() const { return bytes_; }

  // Makes room without copying the bytes that are there, though their address may change. Throws
  // std::bad_alloc if the kernel refuses.
  void reserve(size_t bytes);
  void release();

 private:
  size_t huge_from_;
  void* memory_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace shoal::ps
