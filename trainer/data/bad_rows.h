#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/log.h"
#include "trainer/data/format.h"

namespace shoal::data {

struct BadRow {
  RowRef row;
  std::string cause;
};

// Those of `rows` for which `check` throws a RowError, in order. `check` is given all of them first
// and then parts, which come to at most n log n rows however many are bad.
using RowCheck = std::function<void(std::span<const RowRef>)>;
std::vector<BadRow> find_bad_rows(std::span<const RowRef> rows, const RowCheck& check);

// Counts rows against data.max_bad_rows. For one thread.
class BadRowAllowance {
 public:
  BadRowAllowance(int64_t allowed, Log log) : allowed_(allowed), log_(std::move(log)) {}

  bool allows_any() const { return allowed_ > 0; }
  int64_t count() const { return count_; }
  // Logs the first few, and throws InputError for one too many.
  void add(const Path& path, const BadRow& bad);

 private:
  int64_t allowed_;
  Log log_;
  int64_t count_ = 0;
};

}  // namespace shoal::data
