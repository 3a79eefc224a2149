#pragma once

#include <string>
#include <thread>
#include <vector>

namespace shoal_test {

// A standing cluster on threads of this process. It keeps the internal headers, whose names clash
// with the public ones, away from the tests.
class ThreadedCluster {
 public:
  explicit ThreadedCluster(int servers);

  const std::string& address() const { return address_; }

 private:
  std::string address_;
  std::vector<std::jthread> roles_;
};

}  // namespace shoal_test
