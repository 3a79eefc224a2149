#include "worker/backend/arena.h"

#include <algorithm>
#include <functional>

namespace shoal {

// Largest first, each at the lowest offset that is free throughout its life.
size_t place_in_arena(std::vector<Tenant*> tenants, size_t alignment) {
  std::ranges::stable_sort(tenants, std::greater{}, &Tenant::bytes);
  std::vector<const Tenant*> placed;  // By offset.
  size_t arena_bytes = 0;
  for (Tenant* tenant : tenants) {
    tenant->place = 0;
    for (const Tenant* other : placed) {
      if (other->last_step < tenant->first_step || other->first_step > tenant->last_step) continue;
      if (tenant->place + tenant->bytes <= other->place) break;
      const size_t end = (other->place + other->bytes + alignment - 1) / alignment * alignment;
      tenant->place = std::max(tenant->place, end);
    }
    placed.insert(std::ranges::upper_bound(placed, tenant->place, {}, &Tenant::place), tenant);
    arena_bytes = std::max(arena_bytes, tenant->place + tenant->bytes);
  }
  return arena_bytes;
}

}  // namespace shoal
