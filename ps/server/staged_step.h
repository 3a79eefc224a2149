#pragma once

#include <optional>
#include <vector>

#include "ps/protocol/message.h"
#include "ps/store/store.h"

namespace shoal::ps {

// The pushes of the open step on one server, held untouched until the step is decided.
class StagedStep {
 public:
  explicit StagedStep(int workers = 0) : slices_(workers) {}

  // Keeps the first push of each worker. Throws Error, and keeps nothing, if it is ill-shaped.
  void stage(const Message& message, const Push& push, const Store& store);

  bool complete() const { return staged_ == slices_.size(); }
  std::vector<int> absent_workers() const;
  // The least fault among the staged pushes.
  const std::optional<Fault>& fault() const { return fault_; }

  // These two need a complete step, and go in slice order whatever the order of arrival.
  std::vector<Slice> gradients() const;
  StepOutcome totals() const;

 private:
  struct StagedSlice {
    SliceReport report;
    std::vector<Slice> gradients;
  };

  std::vector<std::optional<StagedSlice>> slices_;
  size_t staged_ = 0;
  std::optional<Fault> fault_;
};

inline std::optional<Fault> least(const std::optional<Fault>& a, const std::optional<Fault>& b) {
  return !b || (a && *a < *b) ? a : b;
}

}  // namespace shoal::ps
