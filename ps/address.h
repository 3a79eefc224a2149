#pragma once

#include <string>
#include <string_view>

namespace shoal::ps {

// The address that a channel needs, from what a user may type: HOST:PORT, tcp://HOST:PORT or
// ipc://PATH. Throws InputError for anything else.
std::string full_address(std::string_view typed);

}  // namespace shoal::ps
