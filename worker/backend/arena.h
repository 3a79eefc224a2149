#pragma once

#include <cstddef>
#include <vector>

namespace shoal {

// A buffer that needs its bytes only from its first step to its last.
struct Tenant {
  size_t bytes = 0;
  size_t place = 0;
  int first_step = -1;
  int last_step = -1;

  // Call with rising steps.
  void use_at(int step) {
    if (first_step < 0) first_step = step;
    last_step = step;
  }
};

// Sets each one's `place` to an offset at which it overlaps none that lives at the same time.
// Returns the size of the arena.
size_t place_in_arena(std::vector<Tenant*> tenants, size_t alignment);

}  // namespace shoal
