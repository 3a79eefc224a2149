#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace shoal::ps {

// Steps count from 0. Step t reads version t, and its end makes version t + 1, whether it is
// committed or aborted. A parameter's id is its place in the list that the cluster was made from.

// Values to fetch. Dense: no keys, and `values` is the whole tensor. Table: one row for each key.
struct Read {
  int parameter = 0;
  std::span<const int64_t> keys;
  std::span<float> values;
};

// Laid out like a Read, and already scaled: the servers only add the slices up.
struct Gradient {
  int parameter = 0;
  std::span<const int64_t> keys;
  std::span<const float> values;
};

// What a key that a dynamic table does not hold reads as. Neither mode inserts it.
enum class ReadMode : uint8_t {
  kTraining,  // The row that its first update will start from.
  kReadOnly,  // Zeros.
};

// What a worker says about its slice of a step.
struct SliceReport {
  int64_t rows = 0;
  double loss_sum = 0;
  bool stop = false;
};

// Why a step was aborted: the first such value, by worker and then by parameter.
struct NonFinite {
  std::string tensor;  // The parameter whose gradient it was. Empty: only the loss.
  int worker = 0;

  bool operator==(const NonFinite&) const = default;
};

// How a step ended. Every worker gets the same one.
struct StepOutcome {
  int64_t rows = 0;
  double loss_sum = 0;
  bool stop = false;  // Some worker asked to.
  std::optional<NonFinite> non_finite;

  // An aborted step changed nothing, not even the optimizers' step count.
  bool committed() const { return !non_finite; }
};

}  // namespace shoal::ps
