#include "ps/client/router.h"

#include "common/error.h"

namespace shoal::ps {
namespace {

size_t row_count(std::span<const RowRange> share) {
  size_t rows = 0;
  for (const RowRange& run : share) rows += run.size();
  return rows;
}

// `elements` starts at row `first_row`.
template <typename T>
net::Frame pack(std::span<const T> elements, std::span<const RowRange> share, size_t width,
                int64_t first_row = 0) {
  if (elements.empty()) return {};
  auto [frame, packed] = net::Frame::allocate<T>(row_count(share) * width);
  T* next = packed.data();
  for (const RowRange& run : share) {
    next = std::copy_n(&elements[(run.begin - first_row) * width], run.size() * width, next);
  }
  return std::move(frame);
}

net::Frame lend_or_pack(std::span<const float> values, std::span<const RowRange> share,
                        size_t width) {
  if (share.size() != 1) return pack(values, share, width);
  return {std::as_bytes(values.subspan(share[0].begin * width, share[0].size() * width)), nullptr};
}

}  // namespace

Router::Router(Layout layout, const Welcome& cluster)
    : layout_(std::move(layout)),
      servers_(cluster.servers),
      owners_(cluster.owners),
      dense_shares_(layout_.size()) {
  for (int id = 0; id < layout_.size(); ++id) {
    if (layout_.config(id).is_table()) continue;
    const Placement& placement = layout_.placement(id);
    for (int server = 0; server < std::ssize(servers_); ++server) {
      dense_shares_[id].push_back(placement.runs_on(owners_, server, {0, placement.rows()}));
    }
  }
}

std::vector<Router::Share> Router::shares(int parameter, std::span<const int64_t> keys) const {
  if (!layout_.config(parameter).is_table()) return dense_shares_[parameter];
  std::vector<Share> shares(servers_.size());
  if (keys.empty()) return shares;
  if (servers_.size() == 1) return {{{0, std::ssize(keys)}}};
  for (Share& share : shares) share.reserve(keys.size() / shares.size() * 9 / 8);
  const Placement& placement = layout_.placement(parameter);
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    shares[owners_[placement.shard_of(keys[i])]].push_back({i, i + 1});
  }
  return shares;
}

void Router::check(int parameter, std::span<const int64_t> keys, size_t value_count) const {
  layout_.check_keys(parameter, keys);
  const ParameterConfig& config = layout_.config(parameter);
  const Placement& placement = layout_.placement(parameter);
  const size_t expected = config.is_table() ? keys.size() * placement.width() : placement.rows();
  if (value_count != expected) {
    throw InputError("the buffer for '{}' has {} values instead of {}", config.name, value_count,
                     expected);
  }
}

std::vector<Message> Router::to_each_server(const Body& body) const {
  std::vector<Message> messages;
  messages.reserve(servers_.size());
  for (const std::string& address : servers_) messages.push_back({.peer = address, .body = body});
  return messages;
}

std::vector<Message> Router::split_push(const Push& push,
                                        std::span<const Gradient> gradients) const {
  std::vector<Message> messages = to_each_server(push);
  std::vector<bool> seen(layout_.size());
  for (const auto& [id, keys, values, bags] : gradients) {
    check(id, keys, values.size());
    if (seen[id]) throw InputError("'{}' is pushed twice", layout_.config(id).name);
    seen[id] = true;
    const std::vector<Share> by_server = shares(id, keys);
    for (size_t server = 0; server < messages.size(); ++server) {
      const Share& share = by_server[server];
      if (share.empty()) continue;
      std::get<Push>(messages[server].body).parameters.push_back(id);
      messages[server].data.push_back(pack(keys, share, 1));
      messages[server].data.push_back(lend_or_pack(values, share, layout_.placement(id).width()));
    }
  }
  return messages;
}

std::vector<Message> Router::split_pull(const Pull& pull, std::span<const Read> reads) {
  std::vector<Message> messages = to_each_server(pull);
  pulled_.clear();
  for (const auto& [id, keys, values, bags] : reads) {
    check(id, keys, values.size());
    const std::vector<Share>& by_server = pulled_.emplace_back(shares(id, keys));
    for (size_t server = 0; server < messages.size(); ++server) {
      if (by_server[server].empty()) continue;
      std::get<Pull>(messages[server].body).parameters.push_back(id);
      messages[server].data.push_back(pack(keys, by_server[server], 1));
    }
  }
  return messages;
}

std::vector<Message> Router::split_fill(const Fill& fill, std::span<const float> values) const {
  std::vector<Message> messages = to_each_server(fill);
  const Placement& placement = layout_.placement(fill.parameter);
  for (int server = 0; server < std::ssize(messages); ++server) {
    messages[server].data = {pack(values, placement.runs_on(owners_, server, fill.rows),
                                  placement.width(), fill.rows.begin)};
  }
  return messages;
}

void Router::merge_reply(int server, const Message& reply, std::span<const Read> reads) const {
  auto frame = reply.data.begin();
  for (size_t i = 0; i < reads.size(); ++i) {
    const Share& share = pulled_[i][server];
    if (share.empty()) continue;
    const size_t width = layout_.placement(reads[i].parameter).width();
    if (frame == reply.data.end() || frame->size() != row_count(share) * width * sizeof(float)) {
      throw PeerError("server {} sent the wrong number of values for '{}'", server,
                      layout_.config(reads[i].parameter).name);
    }
    const float* next = (frame++)->as<float>().data();
    for (const RowRange& run : share) {
      std::copy_n(next, run.size() * width, &reads[i].values[run.begin * width]);
      next += run.size() * width;
    }
  }
}

}  // namespace shoal::ps
