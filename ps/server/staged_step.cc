#include "ps/server/staged_step.h"

#include <cmath>

#include "common/error.h"
#include "common/optimizer/update_rule.h"
#include "ps/protocol/role.h"

namespace shoal::ps {

void StagedStep::stage(const Message& message, const Push& push, const Store& store) {
  check_rank("worker", push.worker, slices_.size());
  if (slices_[push.worker]) return;
  check_frame_count(message, 2 * push.parameters.size());
  if (push.report.rows < 0 || push.report.rows > int64_t{1} << 40) {
    throw PeerError("a slice cannot have {} rows", push.report.rows);
  }
  StagedSlice slice{.report = push.report};
  std::vector<bool> seen(store.layout().size());
  std::optional<Fault> fault;
  if (!std::isfinite(push.report.loss_sum)) fault = Fault{.worker = push.worker};
  for (size_t i = 0; i < push.parameters.size(); ++i) {
    const int id = push.parameters[i];
    const Slice gradient{{id, message.data[2 * i]}, message.data[2 * i + 1]};
    elements<int64_t>(gradient.of.keys);
    const std::span<const float> values = elements<float>(gradient.values);
    store.check_gradient(gradient);
    if (seen[id]) throw PeerError("'{}' is pushed twice", store.layout().config(id).name);
    seen[id] = true;
    if (!all_finite(values)) fault = least(fault, Fault{push.worker, id});
    slice.gradients.push_back(gradient);
  }
  slices_[push.worker] = std::move(slice);
  ++staged_;
  fault_ = least(fault_, fault);
}

std::vector<int> StagedStep::absent_workers() const {
  std::vector<int> absent;
  for (int worker = 0; worker < std::ssize(slices_); ++worker) {
    if (!slices_[worker]) absent.push_back(worker);
  }
  return absent;
}

std::vector<Slice> StagedStep::gradients() const {
  std::vector<Slice> all;
  for (const auto& slice : slices_) {
    all.insert(all.end(), slice->gradients.begin(), slice->gradients.end());
  }
  return all;
}

StepOutcome StagedStep::totals() const {
  StepOutcome outcome;
  for (const auto& slice : slices_) {
    outcome.rows += slice->report.rows;
    outcome.loss_sum += slice->report.loss_sum;
    outcome.stop |= slice->report.stop;
  }
  return outcome;
}

}  // namespace shoal::ps
