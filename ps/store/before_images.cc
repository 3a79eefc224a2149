#include "ps/store/before_images.h"

namespace shoal::ps {

size_t BeforeImages::bytes() const {
  size_t total = 0;
  for (const Pin& pin : pins_) {
    for (const Shard& shard : pin.shards) {
      total += std::span(shard.rows).size_bytes() + std::span(shard.records).size_bytes() +
               std::span(shard.candidates).size_bytes();
    }
  }
  return total;
}

void BeforeImages::remove(const Pin& pin) {
  pins_.remove_if([&](const Pin& other) { return &other == &pin; });
}

void BeforeImages::give_up() {
  for (Pin& pin : pins_) {
    for (Shard& shard : pin.shards) shard = {.taken = true};
    pin.given_up = true;
  }
}

void BeforeImages::save(int shard, int64_t key, KeyHistory history, std::span<const float> record) {
  for (Pin& pin : pins_) {
    Shard& images = pin.shards[shard];
    if (images.taken || history.version > pin.version) continue;
    images.rows.push_back({key, history, images.rows.size()});
    images.records.insert(images.records.end(), record.begin(), record.end());
  }
}

void BeforeImages::save(int shard, const Candidate& candidate) {
  for (Pin& pin : pins_) {
    Shard& images = pin.shards[shard];
    if (images.taken || candidate.history.version > pin.version) continue;
    images.candidates.push_back(candidate);
  }
}

}  // namespace shoal::ps
