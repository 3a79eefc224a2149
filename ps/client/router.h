#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ps/client/share.h"
#include "ps/protocol/parts.h"

namespace shoal::ps {

// Which of a caller's rows go to each server.
struct Route {
  int parameter = 0;
  std::span<const int64_t> keys;
  Bags bags;
  size_t width = 1;                                  // Of a row of values.
  std::shared_ptr<const std::vector<Share>> shares;  // By server.

  const Share& share(int server) const { return (*shares)[server]; }
  // The floats that go to or come from the server.
  size_t value_count(int server) const {
    const size_t rows = share(server).rows();
    return (bags.pooled() && rows > 0 ? bags.size() : rows) * width;
  }
};

// A client's knowledge of where the parameters lie. It does no I/O.
class Router {
 public:
  Router(Layout layout, const Welcome& cluster, std::function<Packing(int server)> packing);

  const Layout& layout() const { return layout_; }
  int servers() const { return servers_; }
  Packing packing(int server) const { return packing_(server); }
  void add(ParameterConfig config);

  // Throws NotFoundError, or ShapeError unless the keys and bags fit the parameter and a buffer of
  // `value_count` floats fits them.
  Route route(int parameter, int buffer, std::span<const int64_t> keys, const Bags& bags,
              size_t value_count) const;
  // A server's keys, offsets and weights.
  PartFrames select(const Route& route, int server) const;
  // Divides each bag's row by the number of its keys, if the bags are to be averaged.
  void take_means(const Route& route, std::span<float> rows) const;

  // By server, of numbered rows.
  std::vector<Share> split_rows(const Placement& placement, RowRange rows) const;

 private:
  void remember_shares(int parameter);
  std::vector<Share> split_keys(int parameter, std::span<const int64_t> keys) const;

  Layout layout_;
  int servers_;
  ShardMap owners_;
  std::function<Packing(int)> packing_;
  std::vector<std::shared_ptr<const std::vector<Share>>> dense_shares_;  // By parameter.
};

}  // namespace shoal::ps
