#include "ps/address.h"

#include <charconv>
#include <cstdint>

#include "common/error.h"

namespace shoal::ps {

std::string full_address(std::string_view typed) {
  constexpr std::string_view kIpc = "ipc://";
  constexpr std::string_view kTcp = "tcp://";
  if (typed.starts_with(kIpc) && typed != kIpc) return std::string(typed);
  const std::string_view rest = typed.substr(typed.starts_with(kTcp) ? kTcp.size() : 0);
  const size_t colon = rest.rfind(':');
  const std::string_view host = rest.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : rest.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (host.empty() || rest.find('/') != std::string_view::npos || error != std::errc() ||
      end != digits.end()) {
    throw InputError("'{}' is not an address: write HOST:PORT, tcp://HOST:PORT or ipc://PATH",
                     typed);
  }
  // ZeroMQ binds to numbers and interfaces only.
  return fmt::format("tcp://{}:{}", host == "localhost" ? "127.0.0.1" : host, port);
}

}  // namespace shoal::ps
