#pragma once

#include <chrono>
#include <functional>

#include "launch/cluster/progress.h"
#include "launch/process/messages.h"
#include "trainer/report/history.h"

namespace shoal::launch {

// The launcher's side of report.html: it keeps the run's diary and writes the page. It touches
// nothing in the folder before `begin`, and only warns if it cannot write. For one thread.
class RunReport {
 public:
  RunReport(Path folder, Progress& progress) : folder_(std::move(folder)), progress_(progress) {}

  // Once the run is prepared. `cluster` says in words what it trains on.
  void begin(const Job& job, bool resume, const std::string& cluster);
  // What comes after "prepare": "train" and "export".
  void enter(std::string phase);
  // Takes any event.
  void observe(const Event& event);
  void note_restart(const Process& process, std::string_view cause);
  // Often, while the job runs.
  void refresh_if_due();
  // "finished", "stopped" or "failed".
  void set_outcome(std::string outcome, std::string_view cause = {});
  // Once no other process writes to the folder.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  void note(std::string kind, std::string_view text);
  void count_time();
  bool write();
  bool try_to(const std::function<void()>& work);

  Path folder_;
  Progress& progress_;
  reporting::Diary diary_;
  bool has_begun_ = false;
  bool has_warned_ = false;
  bool has_news_ = false;
  bool follows_ = false;
  std::string phase_ = "prepare";
  Clock::time_point counted_until_ = Clock::now();
  Clock::duration pause_ = std::chrono::seconds(2);
  Clock::time_point due_;
};

}  // namespace shoal::launch
