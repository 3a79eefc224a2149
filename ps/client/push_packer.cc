#include "ps/client/push_packer.h"

#include <set>

#include "common/error.h"
#include "common/optimizer/update_rule.h"
#include "ps/buffers.h"
#include "ps/codec/codec.h"

namespace shoal::ps {
namespace {

using Encoding = Compression::Kind;

std::optional<int> first_non_finite(std::span<const Gradient> gradients) {
  std::optional<int> first;
  for (const Gradient& gradient : gradients) {
    if (all_finite(gradient.values) && all_finite(gradient.bags.weights)) continue;
    first = std::min(first.value_or(gradient.parameter), gradient.parameter);
  }
  return first;
}

}  // namespace

std::vector<Message> PushPacker::pack(const Router& router, Push push,
                                      std::span<const Gradient> gradients,
                                      std::span<const double> rates) {
  std::vector<Route> routes;
  routes.reserve(gradients.size());
  std::set<int> seen;
  for (const auto& [id, keys, values, bags] : gradients) {
    routes.push_back(router.route(id, kValueBuffer, keys, bags, values.size()));
    if (!seen.insert(id).second) {
      throw InputError("'{}' is pushed twice", router.layout().config(id).name);
    }
  }
  std::vector<Message> messages(router.servers(), {.body = push});
  // A push that will not be applied must leave nothing behind in what top-k holds back.
  bool is_finite =
      !push.non_finite && (compression_.kind != Encoding::kTopK || !first_non_finite(gradients));
  for (size_t i = 0; is_finite && i < gradients.size(); ++i) {
    is_finite = add(router, std::move(routes[i]), gradients[i].values,
                    rates.empty() ? Part::kConfiguredRate : rates[i], messages);
    // What was held back can overflow too.
    if (!is_finite) push.non_finite = router.layout().config(gradients[i].parameter).name;
  }
  if (is_finite) return messages;
  if (const auto id = first_non_finite(gradients))
    push.non_finite = router.layout().config(*id).name;
  for (const Gradient& gradient : gradients) push.parts.push_back({gradient.parameter});
  return {messages.size(), {.body = push}};
}

Encoding PushPacker::thin_out(const Router& router, Route& route, std::span<const float>& values) {
  const int id = route.parameter;
  const ParameterConfig& config = router.layout().config(id);
  if (config.optimizer.kind == OptimizerKind::kAssign) return Encoding::kNone;
  if (compression_.kind != Encoding::kTopK) return compression_.kind;
  if (!config.is_table()) {
    values = dense_feedback_.try_emplace(id, compression_.ratio).first->second.select(values);
    return Encoding::kTopK;
  }
  // A row that is held back would count neither as seen nor as written.
  const TableOptions& table = config.table;
  if (route.bags.pooled() || table.admit_after > 1 || table.max_age > 0 ||
      table.evict != Eviction::kNone)
    return Encoding::kNone;
  const auto chosen = row_feedback_.try_emplace(id, compression_.ratio, route.width)
                          .first->second.select(route.keys, values);
  values = chosen.values;
  route = router.route(id, kValueBuffer, chosen.keys, {}, values.size());
  return Encoding::kNone;
}

bool PushPacker::add(const Router& router, Route route, std::span<const float> values, double rate,
                     std::vector<Message>& messages) {
  if (!all_finite(route.bags.weights)) return false;
  const Encoding encoding = thin_out(router, route, values);
  // Only the caller's own buffers can be lent: ours may change before they have been sent.
  bool may_lend = compression_.kind != Encoding::kTopK;
  std::vector<float> means;
  if (route.bags.pooled() && route.bags.mean) {
    means.assign(values.begin(), values.end());
    router.take_means(route, means);
    values = means;
    may_lend = false;
  }
  // Every server that has a key of a bag needs the bag's row.
  const Share all_bags({{0, static_cast<int64_t>(values.size() / route.width)}});
  for (int server = 0; server < router.servers(); ++server) {
    Part part{.parameter = route.parameter, .rate = rate};
    PartFrames frames = router.select(route, server);
    if (route.value_count(server) > 0) {
      const Packing packing = router.packing(server);
      Packing first = {packing.allocator, may_lend ? packing.lender : nullptr};
      if (encoding != Encoding::kNone) first = {.lender = std::make_shared<char>()};
      const Share& share = route.bags.pooled() ? all_bags : route.share(server);
      std::optional<net::Frame> packed = share.pack_finite(values, route.width, first);
      if (!packed) return false;
      frames.values = std::move(*packed);
      if (encoding != Encoding::kNone) {
        part.encoded_count = route.value_count(server);
        frames.values = encode_values(encoding, frames.values.as<float>(), packing.allocator);
      }
    }
    Message& message = messages[server];
    append_part(part, std::move(frames), std::get<Push>(message.body).parts, message.data);
  }
  return true;
}

}  // namespace shoal::ps
