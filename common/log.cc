#include "common/log.h"

#include <cstdio>

namespace shoal {

Log Log::to_stderr() {
  return Log([](Level level, std::string_view line) {
    // One write per line keeps the lines of several processes apart.
    std::fputs(fmt::format("{}{}\n", level == Level::kWarning ? "warning: " : "", line).c_str(),
               stderr);
  });
}

}  // namespace shoal
