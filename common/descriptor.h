#pragma once

#include <unistd.h>

#include <string_view>
#include <utility>

#include "common/error.h"

namespace shoal {

// Returns a system call's result, or throws IoError "cannot ACTION: CAUSE" if it is negative.
template <typename Result>
Result checked(Result result, std::string_view action) {
  if (result >= 0) return result;
  const std::string cause = last_system_error();
  throw IoError("cannot {}: {}", action, cause);
}

// An owned file descriptor, or none.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

}  // namespace shoal
