#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// Phrases that messages and reports share.

// "1 worker" or "2 workers".
std::string counted(int64_t count, std::string_view noun);
// "a, b and 3 more", or "none".
std::string first_of(const std::vector<std::string>& items, size_t most = 20);
// "1.5 MiB".
std::string bytes_text(int64_t bytes);

}  // namespace shoal
