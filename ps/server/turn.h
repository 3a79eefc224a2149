#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ps/protocol/message.h"

namespace shoal::ps {

class WorkerGroup;

// An order, with what only the lead knows about it.
struct Turn {
  Order order;
  std::optional<Failure> failure{};  // Why it is not executed, or else why executing it failed.
  std::shared_ptr<WorkerGroup> group{};
  StepOutcome outcome{};  // What its pushes reported, or for a pull only the step.
  bool answered = false;  // Its requests expect no more replies.
};

// What the lead has decided and not yet passed on.
struct Agenda {
  std::vector<Turn> turns;
  Outbox replies;
  UpdateCounts counts;

  Turn& add(Order::Action action, std::vector<Ticket> tickets) {
    return turns.emplace_back(Order{.action = action, .tickets = std::move(tickets)});
  }
  void refuse(const Ticket& ticket, Failure failure) {
    add(Order::Action::kDiscard, {ticket}).failure = std::move(failure);
  }
};

}  // namespace shoal::ps
