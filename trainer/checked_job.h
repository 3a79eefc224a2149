#pragma once

#include "trainer/warm_start.h"

namespace shoal {

// Throws InputError unless the job may train in its run folder. It changes nothing.
void check_run_folder(const Job& job, bool resume);

// A job whose model and data have been checked against each other, for a run or a dry run.
struct CheckedJob {
  struct Start {
    bool has_checkpoint = false;
    bool goes_on = false;  // From that, or from an earlier warm start.
    bool waits_for_files = true;
  };

  // Leaves the index of the data in `scratch`, where that of an earlier run must be if it goes on,
  // and writes nothing else. Logs what will be trained. Throws InputError or IoError.
  CheckedJob(const Job& job, const Start& start, const RunFiles& scratch, const Log& log);
  CheckedJob(const CheckedJob&) = delete;
  CheckedJob& operator=(const CheckedJob&) = delete;

  // The files that a following job began with may be gone when it resumes, so they are not read.
  bool keeps_index;
  Graph file;
  DataRequest request;
  TrainingModel model;
  std::optional<WarmStart> warm_start;  // Unset for a job that goes on.
};

}  // namespace shoal
