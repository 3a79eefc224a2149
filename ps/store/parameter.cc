#include "ps/store/parameter.h"

#include "common/error.h"

namespace shoal::ps {

Mark Parameter::mark() {
  oldest_mark();
  Mark mark = std::make_shared<const int64_t>(state_.version);
  marks_.push_back(mark);
  return mark;
}

bool Parameter::honours(const Mark& mark) const {
  return std::ranges::any_of(marks_, [&](const auto& known) { return known.lock() == mark; });
}

std::optional<int64_t> Parameter::oldest_mark() {
  std::erase_if(marks_, [](const auto& known) { return known.expired(); });
  for (const auto& known : marks_) {
    if (const Mark mark = known.lock()) return *mark;
  }
  return std::nullopt;
}

void Parameter::check_planes(int shard, const ShardData& data, size_t rows) const {
  if (std::ssize(data.planes) > plane_count(config_) || (data.planes.empty() && rows > 0)) {
    refuse_shard(shard, fmt::format("it has {} planes instead of {}", data.planes.size(),
                                    plane_count(config_)));
  }
  for (int plane = 0; plane < std::ssize(data.planes); ++plane) {
    const size_t expected = rows * buffer_width(config_, plane);
    if (data.planes[plane].size() != expected) {
      refuse_shard(shard, fmt::format("plane {} has {} values instead of {}", plane,
                                      data.planes[plane].size(), expected));
    }
  }
}

void Parameter::refuse_shard(int shard, std::string_view fault) const {
  throw InputError("shard {} of '{}' cannot be loaded: {}", shard, config_.name, fault);
}

}  // namespace shoal::ps
