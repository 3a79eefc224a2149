#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/file.h"
#include "common/tensor_source.h"
#include "ps/checkpoint/worker_file.h"
#include "ps/client/options.h"
#include "ps/status.h"

namespace shoal::net {
class Channel;
}

namespace shoal::ps {

// A worker's connection to the cluster, for one thread at a time.
//
// Calls throw InputError for wrong arguments (a key outside a static table, a buffer of the wrong
// size) before anything is sent, TimeoutError when a peer stays silent, and PeerError when it
// refuses. After either of the last two the client is fit only for `leave`. A step that a table has
// no room for is not applied, and every worker's next pull throws TableFullError.
class Client {
 public:
  // Joins as worker `options.rank`, and waits until every server has joined. In a job without
  // servers it can only save, gather and leave.
  explicit Client(const ClientOptions& options);
  // The same over another transport.
  Client(const ClientOptions& options, std::unique_ptr<net::Channel> channel);
  // Does not leave, so that a worker that fails is not taken for one that finished. Pushed buffers
  // are no longer read once it returns.
  ~Client();

  int workers() const;
  int servers() const;
  Traffic traffic() const;
  // The time that calls have spent waiting for other processes.
  std::chrono::nanoseconds waited() const;

  // Every worker calls one of the next three, once, with the same list: worker 0 `create` or
  // `restore`, the others `attach`. They need no barrier, because pulls wait for the values.

  // Makes version 0. `initial[i]` is float32 of the shape of `parameters[i]`, and is streamed.
  // It is ignored for a dynamic table, and may be null there.
  void create(std::vector<ParameterConfig> parameters, std::span<const TensorSourcePtr> initial);
  // Loads the folder of one checkpoint and returns its version. Throws InputError, naming the file
  // or tensor, if it is damaged or holds other parameters or another kind of optimizer state. It
  // also holds `others`, which the servers leave to the workers.
  int64_t restore(std::vector<ParameterConfig> parameters, const Path& checkpoint,
                  std::span<const ParameterConfig> others = {});
  void attach(std::vector<ParameterConfig> parameters);

  // Fills `reads` for step `version`, all from one instant.
  // - In lockstep: from exactly that version, waiting until it exists. The latest version and the
  //   one before it can be read.
  // - With backup workers: from the latest version, once that is at least `version`.
  // - With staleness: from the latest, once it holds this worker's pushes and everyone's first
  //   `version - staleness`.
  StepOutcome pull(int64_t version, std::span<const Read> reads,
                   ReadMode mode = ReadMode::kTraining);
  StepOutcome wait(int64_t version) { return pull(version, {}); }

  // Sends this worker's slice of `step` without waiting for the step's end. The servers add up a
  // step's slices, or with staleness apply each as it is. One with no rows pushes no gradients. A
  // parameter appears at most once; one that no worker names is not updated. Pushing a step again
  // has no effect. A worker that has not pulled version `step` first waits for it. `clip_norm`
  // limits the norm of what is applied at once, running statistics aside.
  //
  // Keys are copied. Values are not: leave them unchanged and alive until a pull or wait of version
  // `step + 1` returns, or the client is destroyed.
  void push(int64_t step, std::span<const Gradient> gradients, const SliceReport& report,
            std::optional<double> clip_norm = {});

  // Has the servers pin their latest version, and write it to `folder`/step-`step`/ while training
  // goes on. Worker 0 calls it before it pushes `step`; outside lockstep, so must the others not
  // have pushed it. `trainer_state` is stored as it is. Up to `increments` saves in a row hold only
  // what has changed. One save runs at a time, so this first finishes the one before. `others`
  // are written from here, into the same checkpoint.
  void start_save(int64_t step, const Path& folder, std::string_view trainer_state,
                  int64_t increments = 0, std::optional<WorkerParameters> others = {});
  // Completes the save and returns its path, once. Nothing if none is running or, without `wait`,
  // if a server is still writing. A failure (IoError for a file, Error for a non-finite value)
  // leaves the folder's checkpoints as they were and the client usable.
  std::optional<Path> finish_save(bool wait);
  Path save(int64_t step, const Path& folder, std::string_view trainer_state,
            int64_t increments = 0) {
    start_save(step, folder, trainer_state, increments);
    return *finish_save(true);
  }

  // Has the servers pin their latest version for readers to follow, under a number that rises.
  // Worker 0 calls it as it would `start_save`. `kept` are the dense parameters that workers keep.
  void publish(int64_t version, const NamedTensors& kept = {});

  // What the servers hold of each parameter now, by id.
  std::vector<ParameterStatus> parameter_status();

  // Waits until every worker has called it, and returns their bytes by rank. Up to 256 MiB each.
  std::vector<std::string> all_gather(std::string_view bytes);
  // For a job that has stalled elsewhere: the workers that do not call it within `patience`.
  // Afterwards the client is fit only for `leave`.
  std::vector<int> roll_call(std::chrono::milliseconds patience);

  // The servers and the coordinator return once every worker has left. Waits first for the end of
  // a step that this worker has pushed.
  void leave();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shoal::ps
