#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "trainer/data/dataset.h"
#include "trainer/model/training_model.h"

namespace shoal {

// A worker's slice of a batch, with the table rows that it needs worked out.
struct PreparedBatch {
  Batch batch;                             // Its inputs include the positions of each lookup.
  std::vector<std::vector<int64_t>> keys;  // By parameter: the distinct rows, by first use.
};

// Reads and prepares batches on a thread of its own, a few ahead of the caller.
class BatchPipeline {
 public:
  // Called on that thread until it returns nothing.
  using Source = std::function<std::optional<Batch>()>;

  // The model must outlive the pipeline.
  BatchPipeline(const TrainingModel& model, Dataset dataset, Source source);

  // Nothing after the last batch. Throws what reading this one threw, such as InputError for an id
  // beyond its table.
  std::optional<PreparedBatch> next();

 private:
  void produce(const std::stop_token& stop, const TrainingModel& model, const Dataset& dataset,
               const Source& source);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<PreparedBatch> ready_;
  bool ended_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;  // Last, so that it stops before the rest is destroyed.
};

// `error` with the file, line and column of the id that caused it.
InputError locate_in(const Dataset& dataset, const Batch& batch, const IndexError& error);

}  // namespace shoal
