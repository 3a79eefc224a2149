#include "ps/client/router.h"

#include "ps/buffers.h"
#include "ps/errors.h"

namespace shoal::ps {
namespace {

void check_bags(const ParameterConfig& config, int buffer, size_t key_count, const Bags& bags) {
  if (!config.is_table() || buffer != kValueBuffer) {
    throw ShapeError("'{}' cannot be pooled: only the values of a table can", config.name);
  }
  if (bags.offsets.front() != 0 || bags.offsets.back() != static_cast<int64_t>(key_count) ||
      !std::ranges::is_sorted(bags.offsets)) {
    throw ShapeError("the offsets for '{}' must rise from 0 to the number of keys, {}", config.name,
                     key_count);
  }
  if (!bags.weights.empty() && bags.weights.size() != key_count) {
    throw ShapeError("'{}' got {} weights for {} keys", config.name, bags.weights.size(),
                     key_count);
  }
}

}  // namespace

Router::Router(Layout layout, const Welcome& cluster, std::function<Packing(int)> packing)
    : layout_(std::move(layout)),
      servers_(static_cast<int>(cluster.servers.size())),
      owners_(cluster.owners),
      packing_(std::move(packing)) {
  for (int id = 0; id < layout_.size(); ++id) remember_shares(id);
}

void Router::add(ParameterConfig config) { remember_shares(layout_.add(std::move(config))); }

void Router::remember_shares(int parameter) {
  const Placement& placement = layout_.placement(parameter);
  const int64_t elements = layout_.config(parameter).is_table() ? 0 : placement.rows();
  dense_shares_.push_back(
      std::make_shared<std::vector<Share>>(split_rows(placement, {0, elements})));
}

std::vector<Share> Router::split_rows(const Placement& placement, RowRange rows) const {
  std::vector<Share> shares;
  shares.reserve(servers_);
  for (int server = 0; server < servers_; ++server) {
    shares.emplace_back(placement.runs_on(owners_, server, rows));
  }
  return shares;
}

std::vector<Share> Router::split_keys(int parameter, std::span<const int64_t> keys) const {
  if (servers_ == 1 && !keys.empty()) return {Share({{0, std::ssize(keys)}})};
  std::vector<std::vector<int64_t>> places(servers_);
  for (auto& list : places) list.reserve(keys.size() / places.size() * 9 / 8);
  const Placement& placement = layout_.placement(parameter);
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    places[owners_[placement.shard_of(keys[i])]].push_back(i);
  }
  std::vector<Share> shares;
  shares.reserve(servers_);
  for (auto& list : places) shares.push_back(Share::of_places(std::move(list)));
  return shares;
}

Route Router::route(int parameter, int buffer, std::span<const int64_t> keys, const Bags& bags,
                    size_t value_count) const {
  layout_.check_keys(parameter, keys);
  const ParameterConfig& config = layout_.config(parameter);
  if (bags.pooled()) check_bags(config, buffer, keys.size(), bags);
  const size_t width = buffer_width(config, buffer);
  size_t rows = bags.pooled() ? bags.size() : keys.size();
  if (!config.is_table()) rows = layout_.placement(parameter).rows();
  if (value_count != rows * width) {
    throw ShapeError("the buffer for '{}' has {} values instead of {}", config.name, value_count,
                     rows * width);
  }
  return {parameter, keys, bags, width,
          config.is_table() ? std::make_shared<std::vector<Share>>(split_keys(parameter, keys))
                            : dense_shares_[parameter]};
}

PartFrames Router::select(const Route& route, int server) const {
  const Share& share = route.share(server);
  if (route.keys.empty() || share.rows() == 0) return {};
  const net::Allocator allocator = packing(server).allocator;
  PartFrames frames{.keys = share.pack(route.keys, 1, allocator)};
  if (!route.bags.pooled()) return frames;
  frames.offsets = net::Frame::copy_of<int64_t>(share.count_before(route.bags.offsets), allocator);
  frames.weights = share.pack(route.bags.weights, 1, allocator);
  return frames;
}

void Router::take_means(const Route& route, std::span<float> rows) const {
  if (!route.bags.pooled() || !route.bags.mean) return;
  const std::optional<int64_t> padding = padding_key(layout_.config(route.parameter));
  const std::span<const int64_t> offsets = route.bags.offsets;
  for (size_t bag = 0; bag < route.bags.size(); ++bag) {
    const auto keys = route.keys.subspan(offsets[bag], offsets[bag + 1] - offsets[bag]);
    const int64_t count = std::ssize(keys) - (padding ? std::ranges::count(keys, *padding) : 0);
    if (count < 2) continue;
    for (float& value : rows.subspan(bag * route.width, route.width)) {
      value /= static_cast<float>(count);
    }
  }
}

}  // namespace shoal::ps
