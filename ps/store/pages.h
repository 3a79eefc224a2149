#pragma once

#include <cstddef>

namespace shoal::ps {

// Zeroed floats straight from the kernel. They take memory only once touched, and lie on huge pages
// when there are many, because random access to a table is otherwise bound by TLB misses.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  float* data() const { return static_cast<float*>(memory_); }

  // Makes room for `count` floats without copying those that are there, though their address may
  // change. Returns false if the kernel refuses.
  [[nodiscard]] bool reserve(size_t count);

 private:
  void* memory_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace shoal::ps
