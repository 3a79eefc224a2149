#pragma once

#include "trainer/position.h"
#include "trainer/train.h"

namespace shoal {

// What the parts of one worker share. It must outlive them.
struct WorkerState {
  // Throws InputError for a model, data index or checkpoint that does not fit the job.
  WorkerState(const Job& job, const WorkerOptions& options)
      : job(job),
        options(options),
        run{job.output.dir},
        dataset(Dataset::open(run.data_cache())),
        model(read_job_model(job), fitted_inputs(dataset.recipe()), job),
        start(options.term.ledger ? find_position(job, options.term, model)
                                  : find_starting_point(job, model, dataset)),
        train_data(first_epoch() > 0 ? Dataset::open(run.arrivals_cache()) : dataset),
        schedule(job.data.follow ? Schedule::through_epoch(job.train, train_data.train_rows(),
                                                           start.progress, first_epoch())
                                 : Schedule(job.train, dataset.train_rows(), start.progress)),
        progress(start.progress) {}

  bool is_chief() const { return options.rank == 0; }
  bool is_asked_to_stop() const { return options.must_stop() || options.must_pause(); }
  // Whether a job that goes on past the current step evaluates there.
  bool is_at_evaluation() const {
    return job.train.eval_every ? progress.step % *job.train.eval_every == 0 : progress.row == 0;
  }
  // Of a job that follows its data: workers that are at different steps must begin within theirs.
  int64_t first_epoch() const {
    return job.data.follow && start.early_slices > 0 ? start.progress.epoch : 0;
  }
  RowRange own_part(RowRange rows) const {
    return rows.part(options.rank, job.cluster.workers, job.train.group_size.value_or(1));
  }
  int64_t group_rows() const {
    const int64_t workers = job.cluster.workers;
    return job.train.group_size.value_or((job.train.batch_size + workers - 1) / workers);
  }
  // How often a step runs the optimizers.
  int64_t updates_per_step() const {
    return job.train.consistency.staleness > 0 ? job.cluster.workers : 1;
  }

  const Job& job;
  const WorkerOptions& options;
  const RunFiles run;
  const Dataset dataset;
  const TrainingModel model;
  const StartingPoint start;
  // A job that follows its data replaces these two, while its feed is stopped.
  Dataset train_data;
  Schedule schedule;
  Progress progress;  // This worker's. All else may be read from any thread.
};

}  // namespace shoal
