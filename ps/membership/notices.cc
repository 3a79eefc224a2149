#include "ps/membership/notices.h"

#include <kj/encoding.h>

#include <nlohmann/json.hpp>

#include "ps/protocol/role.h"

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    if (value) out = *value;
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};

template <>
struct nlohmann::adl_serializer<shoal::ps::Decision::Tally> {
  static void to_json(json& out, const shoal::ps::Decision::Tally& tally) {
    out = kj::encodeBase64(kj::arrayPtr(tally.data(), tally.size()).asBytes()).cStr();
  }
  static void from_json(const json& in, shoal::ps::Decision::Tally& tally) {
    const auto& text = in.get_ref<const std::string&>();
    const auto decoded = kj::decodeBase64(kj::arrayPtr(text.data(), text.size()));
    if (decoded.hadErrors) throw shoal::PeerError("malformed notice: a tally is not base64");
    const auto bytes = std::as_bytes(std::span(decoded.begin(), decoded.size()));
    tally.assign(bytes.begin(), bytes.end());
  }
};

namespace shoal::ps {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ticket, client, id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, sequence, action, tickets, scale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Decision, order, rounds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ledger, version, steps, skipped, dropped_rows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Identity, role, number, incarnation, host, pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gauges, step, queue_depth, bytes_sent, bytes_received, rows,
                                   parameter_bytes, memory_bytes, step_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemberStatus, who, state, rank, gauges)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roster, epoch, phase, replicas, rollbacks, slowest_worker,
                                   members, metrics_url)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Post, server, slot, address, copy, parts, part, is_fresh)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, epoch, workers, servers, primaries, mirrors, is_final,
                                   is_stale, is_first, origin, ledger, catch_up, seed_files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CopyReport, copy, ledger, decisions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pulse, who, job, slot, sequence, epoch, planned, is_draining,
                                   trouble, gauges, end, reports, address, is_reached, copy,
                                   seed_version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(View, job, epoch, plan, seed, pauses, stops, dismisses)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DirectorState::Entry, who, is_dismissed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DirectorState, job, epoch, members, plan, rollbacks, end)

std::string Identity::name() const {
  if (role == Role::kCoordinator) return role_name();
  return is_supervised() ? fmt::format("{} {}", role_name(), number)
                         : fmt::format("{} {}.{}@{}", role_name(), pid, incarnation, host);
}

template <typename Content>
std::string to_text(const Content& content) {
  return nlohmann::json(content).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <typename Content>
Content from_text(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<Content>();
  } catch (const nlohmann::json::exception& error) {
    throw PeerError("malformed notice: {}", error.what());
  }
}

std::string_view text_of(const Message& message) {
  check_frame_count(message, 1);
  return {message.data[0].as<char>().data(), message.data[0].size()};
}

template std::string to_text(const Pulse&);
template std::string to_text(const View&);
template std::string to_text(const Roster&);
template std::string to_text(const DirectorState&);
template Pulse from_text(std::string_view);
template View from_text(std::string_view);
template Roster from_text(std::string_view);
template DirectorState from_text(std::string_view);

}  // namespace shoal::ps
