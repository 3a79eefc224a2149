#include "tests/ps/simulated_network.h"

#include <thread>

#include "common/error.h"

namespace shoal::ps {

using std::chrono::microseconds;

class SimulatedNetwork::NodeChannel final : public net::Channel {
 public:
  NodeChannel(SimulatedNetwork& network, Node& node) : network_(network), node_(node) {}

  void send(const net::Envelope& envelope) override { network_.send(node_, envelope); }
  std::optional<net::Envelope> receive(net::Time deadline) override {
    return network_.receive(node_, deadline);
  }
  net::Time now() const override { return network_.now_; }

 private:
  SimulatedNetwork& network_;
  Node& node_;
};

void SimulatedNetwork::add(const std::string& address, Program program) {
  Node& node = nodes_.emplace_back();
  node.address = address;
  node.program = std::move(program);
  node.wake = now_ + microseconds(random_() % 1'000'000);
}

void SimulatedNetwork::run() {
  {
    std::vector<std::jthread> threads;
    threads.reserve(nodes_.size());
    for (Node& node : nodes_) threads.emplace_back([this, &node] { run_node(node); });
    pass_turn();
  }
  if (error_) std::rethrow_exception(error_);
}

void SimulatedNetwork::run_node(Node& node) {
  await_turn(node);
  node.started = true;
  try {
    node.program(std::make_unique<NodeChannel>(*this, node));
  } catch (...) {
    if (!error_) error_ = std::current_exception();
  }
  node.done = true;
  pass_turn();
}

void SimulatedNetwork::send(const Node& from, const net::Envelope& envelope) {
  const auto to = std::ranges::find(nodes_, envelope.peer, &Node::address);
  if (to == nodes_.end()) return;
  net::Envelope copy{.peer = from.address};
  for (const net::Frame& frame : envelope.frames) {
    copy.frames.push_back(net::Frame::copy_of(frame.bytes()));
  }
  do {
    // A few are late by several steps.
    const net::Time time = now_ + microseconds(1 + random_() % (random_() % 8 == 0 ? 50'000 : 500));
    to->inbox.insert(std::ranges::upper_bound(to->inbox, time, {}, &Delivery::time), {time, copy});
  } while (random_() % 4 == 0);
}

std::optional<net::Envelope> SimulatedNetwork::receive(Node& node, net::Time deadline) {
  node.wake = deadline;
  pass_turn();
  await_turn(node);
  if (!node.inbox.empty() && node.inbox.front().time <= now_) {
    net::Envelope envelope = std::move(node.inbox.front().envelope);
    node.inbox.pop_front();
    return envelope;
  }
  if (deadline == net::kNever) throw Error("{} would wait for ever", node.address);
  return std::nullopt;
}

void SimulatedNetwork::pass_turn() {
  Node* next = nullptr;
  net::Time earliest = net::kNever;
  for (Node& node : nodes_) {
    const bool has_mail = node.started && !node.inbox.empty();
    const net::Time time = has_mail ? std::min(node.wake, node.inbox.front().time) : node.wake;
    if (node.done || (next != nullptr && time >= earliest)) continue;
    next = &node;
    earliest = time;
  }
  if (earliest != net::kNever) now_ = std::max(now_, earliest);
  const std::lock_guard lock(mutex_);
  running_ = next;
  if (next != nullptr) next->turn.notify_one();
}

void SimulatedNetwork::await_turn(Node& node) {
  std::unique_lock lock(mutex_);
  node.turn.wait(lock, [&] { return running_ == &node; });
}

}  // namespace shoal::ps
