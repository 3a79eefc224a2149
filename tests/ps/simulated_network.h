#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <random>

#include "common/net/channel.h"

namespace shoal::ps {

// A network and a clock with no sockets. Each node is a thread, but only one runs at a time and the
// seed picks which, so a run replays exactly. Messages are delayed, reordered and duplicated.
class SimulatedNetwork {
 public:
  using Program = std::function<void(std::unique_ptr<net::Channel>)>;

  explicit SimulatedNetwork(uint64_t seed) : random_(seed) {}

  // The node starts at a random time within the first second.
  void add(const std::string& address, Program program);

  // Runs until every node has returned, and rethrows the first exception of any. Nodes that are
  // left waiting for ever get an Error.
  void run();

 private:
  class NodeChannel;

  struct Delivery {
    net::Time time;
    net::Envelope envelope;
  };

  struct Node {
    std::string address;
    Program program;
    net::Time wake;
    std::list<Delivery> inbox;  // By time.
    bool started = false;
    bool done = false;
    std::condition_variable turn;
  };

  void send(const Node& from, const net::Envelope& envelope);
  std::optional<net::Envelope> receive(Node& node, net::Time deadline);
  void run_node(Node& node);
  void pass_turn();
  void await_turn(Node& node);

  std::mt19937_64 random_;
  std::deque<Node> nodes_;
  net::Time now_;
  std::exception_ptr error_;
  std::mutex mutex_;
  Node* running_ = nullptr;
};

}  // namespace shoal::ps
