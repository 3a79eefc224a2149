#pragma once

#include <functional>
#include <string_view>

#include "common/error.h"

namespace shoal {

// Where a part sends lines for the user. It is passed in, so that tests can capture it. Copies
// share the sink, which must accept calls from any thread.
class Log {
 public:
  enum class Level { kInfo, kWarning };
  using Sink = std::function<void(Level, std::string_view)>;

  // Discards everything.
  Log() = default;
  explicit Log(Sink sink) : sink_(std::move(sink)) {}
  static Log to_stderr();

  template <typename... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    if (sink_) sink_(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
  }
  template <typename... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    if (sink_) sink_(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  Sink sink_;
};

}  // namespace shoal
