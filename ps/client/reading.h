#pragma once

#include <span>
#include <string>
#include <vector>

#include "ps/client/connection.h"

namespace shoal::ps {

// One pull: it asks each server for its share, and puts the replies in the caller's buffers as they
// come.
class Reading {
 public:
  // `pull` has no parts yet.
  Reading(const Router& router, const Pull& pull);

  // The buffers must live until `run` ends. Throws as Router::route does.
  void add(const Read& read, int buffer = 0, int64_t known_version = -1);
  // Returns the lead's reply.
  Values run(Connection& connection, const std::string& awaited);

 private:
  struct Target {
    Route route;
    std::span<float> values;
    int64_t known_version;
    std::vector<net::Frame> sums{};  // Of bags, by server.
  };

  void check(int server, const Message& reply, size_t part) const;
  bool place(int server, size_t part, uint64_t offset, std::span<const std::byte> bytes) const;
  void take_reply(int server, const Message& reply);
  void add_up(const Target& target) const;

  const Router& router_;
  std::vector<Message> messages_;  // By server.
  std::vector<Target> targets_;
  Values result_;
};

}  // namespace shoal::ps
