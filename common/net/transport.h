#pragma once

#include <cstdint>

namespace shoal::net {

enum class Transport : uint8_t {
  kAuto,  // Shared memory with peers on this host, and sockets with the others.
  kTcp,   // Only the socket that the address names.
};

}  // namespace shoal::net
