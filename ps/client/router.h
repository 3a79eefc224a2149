#pragma once

#include <span>
#include <vector>

#include "ps/protocol/message.h"

namespace shoal::ps {

// Cuts a worker's tensors into one message for each server, and joins the replies. It does no I/O.
// A share that is a whole tensor is sent where it lies; any other is packed into a frame.
class Router {
 public:
  Router(Layout layout, const Welcome& cluster);

  const Layout& layout() const { return layout_; }

  // These return a message for each server, by rank. `push` and `pull` get the parameter lists
  // filled in, and throw InputError for wrong keys or sizes.
  std::vector<Message> split_push(const Push& push, std::span<const Gradient> gradients) const;
  std::vector<Message> split_pull(const Pull& pull, std::span<const Read> reads);
  std::vector<Message> split_fill(const Fill& fill, std::span<const float> values) const;

  // Copies a server's reply to the last pull into the reads. Throws PeerError if it is ill-shaped.
  void merge_reply(int server, const Message& reply, std::span<const Read> reads) const;

 private:
  // Runs of a caller's rows: the elements of a dense tensor, or places in a list of keys.
  using Share = std::vector<RowRange>;

  // By server.
  std::vector<Share> shares(int parameter, std::span<const int64_t> keys) const;
  void check(int parameter, std::span<const int64_t> keys, size_t value_count) const;
  std::vector<Message> to_each_server(const Body& body) const;

  Layout layout_;
  std::vector<std::string> servers_;
  ShardMap owners_;
  std::vector<std::vector<Share>> dense_shares_;  // By parameter.
  std::vector<std::vector<Share>> pulled_;        // By read of the last pull.
};

}  // namespace shoal::ps
