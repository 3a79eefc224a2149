#include "ps/server/admission.h"

namespace shoal::ps {
namespace {

// Short, because others wait. The request itself may still go on.
constexpr int kClaimSweeps = 2;

}  // namespace

void Admission::reserve(Message request, Outbox& out) {
  claims_.remove_if([&](const Claim& claim) { return claim.request.client == request.client; });
  claims_.push_back({std::move(request)});
  grant(out);
}

void Admission::note_progress(uint64_t client) {
  for (Claim& claim : claims_) {
    if (claim.request.client == client) claim.idle_sweeps = 0;
  }
}

void Admission::release(const Ticket& answered, Outbox& out) {
  const auto is_over = [&](const Claim& claim) {
    return claim.request.client == answered.client && claim.request.id < answered.id;
  };
  if (claims_.remove_if(is_over) > 0) grant(out);
}

void Admission::forget(const std::string& peer, Outbox& out) {
  claims_.remove_if([&](const Claim& claim) { return claim.request.peer == peer; });
  grant(out);
}

bool Admission::sweep(Outbox& out) {
  claims_.remove_if(
      [](Claim& claim) { return claim.granted && ++claim.idle_sweeps > kClaimSweeps; });
  grant(out);
  return !claims_.empty();
}

void Admission::grant(Outbox& out) {
  uint64_t taken = 0;
  for (Claim& claim : claims_) {
    taken += std::min(std::get<Reserve>(claim.request.body).bytes, budget_bytes_);
    if (taken > budget_bytes_) return;
    if (!std::exchange(claim.granted, true)) out.push_back(reply(claim.request, Done{}));
  }
}

}  // namespace shoal::ps
