#pragma once

#include <functional>
#include <map>
#include <string>

#include "common/log.h"
#include "common/timeline.h"
#include "ps/membership/roster.h"
#include "ps/membership/term.h"
#include "trainer/job.h"
#include "worker/backend/collective.h"
#include "worker/runtime/context.h"

namespace shoal::net {
class Segment;
}

namespace shoal {

// The three phases of a training job. They share state only through the run folder, which every
// host must see. All throw InputError for a wrong model, data file or run folder.

// Runs once, before any role starts and while the caller holds the run folder's lock. Checks the
// model and the data, fits the feature recipe, logs what will be trained and readies the folder.
// Without `resume`, a folder that already holds a run is refused. `job.warm_start` is read only
// when there is nothing to resume. Returns whether the job needs servers.
bool prepare_run(const Job& job, bool resume, const Log& log);

struct StepProgress {
  int64_t step = 0;  // Steps done, including those before a resume.
  int64_t total_steps = 0;
  int64_t samples = 0;  // In this step's whole batch.
  double loss = 0;      // Its mean.
};

// How the scores of one output with yes-or-no labels rank the rows, and how true they are.
struct ScoreCurves {
  struct RocPoint {
    double false_positive_rate;
    double true_positive_rate;
  };
  // Rows with neighbouring scores.
  struct CalibrationBin {
    double predicted;  // Their mean probability.
    double observed;   // Their mean label.
    double weight;     // How many they are, by their sample weights.
  };
  std::vector<RocPoint> roc;  // From (0, 0) to (1, 1), in at most a few hundred points.
  std::vector<CalibrationBin> calibration;
};

struct Evaluation {
  int64_t step = 0;
  int64_t samples = 0;
  // "loss", and "auc", "accuracy" or "rmse". With several losses, "loss" and each "NAME/METRIC".
  std::map<std::string, double> metrics;
  std::map<std::string, ScoreCurves> curves;  // By the loss's name, which is empty for an only one.
  bool is_best = false;                       // With early stopping: of the evaluations so far.
};

// Waits until every worker has called it, and returns their bytes by rank.
using AllGather = std::function<std::vector<std::string>(std::string_view)>;
// Every worker calls it, to sum floats of its `memory` with the others'.
using OpenHostCollective =
    std::function<std::unique_ptr<Collective>(const net::Segment& memory, const AllGather&)>;

struct WorkerOptions {
  std::string coordinator_address;
  int rank = 0;
  ps::Term term;
  Context context;
  OpenHostCollective open_host_collective;
  // When one of these two turns true on any worker, all finish the same step and return. For a stop
  // they also save a checkpoint.
  std::function<bool()> must_stop;
  std::function<bool()> must_pause;
  std::function<void()> on_wait;  // As in ps::ClientOptions.
  std::function<void(const ps::Gauges&)> on_gauges;
  Timeline* timeline = nullptr;
  // Only worker 0 uses these three, on the calling thread.
  Log log;
  std::function<void(const StepProgress&)> on_step;
  std::function<void(const Evaluation&)> on_evaluation;
};

// One worker's part in one membership epoch. `job.cluster.workers` must be the real count. It goes
// on from the term's ledger, or else from the folder's latest checkpoint, if any.
ps::TermEnd run_worker(const Job& job, const WorkerOptions& options);

// Runs once, after the roles of a finished job have exited: writes model.onnx.
void finish_run(const Job& job);

}  // namespace shoal
