#include "launch/cluster/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace shoal::launch {
namespace {

constexpr std::chrono::seconds kWindow{5};
constexpr std::chrono::seconds kLineInterval{5};
constexpr std::string_view kClearLine = "\r\033[K";

std::string rate_text(double rate) {
  if (rate >= 1e6) return fmt::format("{:.2f}M", rate / 1e6);
  if (rate >= 1e4) return fmt::format("{:.1f}k", rate / 1e3);
  return fmt::format("{:.{}f}", rate, rate < 10 ? 1 : 0);
}

std::string duration_text(double seconds) {
  const auto total = static_cast<int64_t>(std::ceil(std::min(seconds, 1e12)));
  if (total < 3600) return fmt::format("{}:{:02}", total / 60, total % 60);
  return fmt::format("{}:{:02}:{:02}", total / 3600, total / 60 % 60, total % 60);
}

int stderr_columns() {
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(Write write, Columns terminal_columns)
    : write_(std::move(write)), terminal_columns_(std::move(terminal_columns)) {}

Progress Progress::on_stderr() {
  const char* type = std::getenv("TERM");
  const bool terminal =
      ::isatty(STDERR_FILENO) != 0 && (type == nullptr || std::string_view(type) != "dumb");
  // A closed stderr is no reason to stop training, so failures are ignored.
  return Progress([](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); },
                  terminal ? Columns(stderr_columns) : nullptr);
}

void Progress::advance(const StepProgress& steps, Time now) {
  recent_.push_back({now, steps});
  while (recent_.size() > 2 && now - recent_[1].time >= kWindow) recent_.pop_front();
  if (terminal_columns_) {
    write_(fmt::format("{}{}", kClearLine, bar()));
    bar_shown_ = true;
  } else if (!last_line_ || now - *last_line_ >= kLineInterval || steps.step == steps.total_steps) {
    print(status());
    last_line_ = now;
  }
}

void Progress::print(std::string_view line) {
  write_(bar_shown_ ? fmt::format("{}{}\n{}", kClearLine, line, bar()) : fmt::format("{}\n", line));
}

void Progress::close() {
  if (std::exchange(bar_shown_, false)) write_("\n");
}

std::string Progress::status() const {
  const Mark& first = recent_.front();
  const Mark& last = recent_.back();
  // The first mark only says when the others' steps began.
  double samples = 0;
  double loss_sum = 0;
  for (auto mark = recent_.begin() + 1; mark != recent_.end(); ++mark) {
    samples += static_cast<double>(mark->steps.samples);
    loss_sum += static_cast<double>(mark->steps.samples) * mark->steps.loss;
  }
  std::string text =
      fmt::format("step {}/{}  loss {:#.4g}", last.steps.step, last.steps.total_steps,
                  samples > 0 ? loss_sum / samples : last.steps.loss);
  const double seconds = std::chrono::duration<double>(last.time - first.time).count();
  const auto done = static_cast<double>(last.steps.step - first.steps.step);
  const auto left = static_cast<double>(last.steps.total_steps - last.steps.step);
  if (seconds <= 0 || done <= 0) return text;
  text += fmt::format("  {} samples/s", rate_text(samples / seconds));
  if (left > 0) text += fmt::format("  {} left", duration_text(left * seconds / done));
  return text;
}

std::string Progress::bar() const {
  const StepProgress& steps = recent_.back().steps;
  const double fraction = std::min(
      1.0, static_cast<double>(steps.step) / std::max(1.0, static_cast<double>(steps.total_steps)));
  // A line that reaches the last column wraps, and could no longer be cleared.
  const int columns = std::max(terminal_columns_() - 1, 1);
  std::string text = status();
  constexpr int kTextColumns = 66;
  const int cells = std::min(columns - kTextColumns, 40);
  std::string line;
  if (cells >= 5) {
    line =
        fmt::format("[{:-<{}}] ", std::string(static_cast<size_t>(fraction * cells), '#'), cells);
  }
  line += fmt::format("{:3}%  ", static_cast<int>(fraction * 100));
  // The percentage can stand for the step count; nothing can for the time left.
  if (std::ssize(line) + std::ssize(text) > columns) text.erase(0, text.find("loss"));
  return (line + text).substr(0, columns);
}

std::string describe(const Evaluation& evaluation) {
  std::string text = fmt::format("step {}, {} samples:", evaluation.step, evaluation.samples);
  const auto add = [&](std::string_view name, double value) {
    text += fmt::format("{} {} {:#.4g}", text.ends_with(':') ? "" : ",", name, value);
  };
  if (evaluation.metrics.contains("loss")) add("loss", evaluation.metrics.at("loss"));
  for (const auto& [name, value] : evaluation.metrics) {
    if (name != "loss") add(name, value);
  }
  return text;
}

}  // namespace shoal::launch
