#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "trainer/train.h"

namespace shoal::launch {

// What the user sees while a job runs: log lines, and the loss, speed and time left over the last
// few seconds. For one thread.
class Progress {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Write = std::function<void(std::string_view)>;
  using Columns = std::function<int()>;

  // With `terminal_columns`, draws a bar below the log. Without, writes a line every few seconds.
  explicit Progress(Write write, Columns terminal_columns = nullptr);
  static Progress on_stderr();

  // `steps` holds the samples and mean loss since the previous call.
  void advance(const StepProgress& steps, Time now);
  void print(std::string_view line);
  // Leaves the bar as it stands, with the cursor on a new line.
  void close();

 private:
  struct Mark {
    Time time;
    StepProgress steps;
  };

  std::string status() const;
  std::string bar() const;

  Write write_;
  Columns terminal_columns_;
  std::deque<Mark> recent_;
  std::optional<Time> last_line_;
  bool bar_shown_ = false;
};

// Such as "step 120, 5000 samples: loss 0.4312, auc 0.7710".
std::string describe(const Evaluation& evaluation);

}  // namespace shoal::launch
