#pragma once

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/array.h"
#include "shoal/errors.h"
#include "shoal/options.h"

namespace shoal::api {
class Connection;
struct Entry;
struct Follower;
}  // namespace shoal::api

namespace shoal::v1 {

struct PushResult {
  // The version that the push made of each parameter. Empty in a group with a staleness of 0, where
  // a push returns before its step closes.
  std::vector<int64_t> versions;
  bool dropped = false;  // Its step had closed without it.
};

// Calls back until it is cancelled or destroyed, or the client is closed.
class [[nodiscard]] Subscription {
 public:
  Subscription() = default;
  Subscription(Subscription&&) = default;
  Subscription& operator=(Subscription&& other) noexcept;
  ~Subscription() { cancel(); }

  // No callback runs once it has returned, unless the callback itself called it.
  void cancel();
  bool active() const;
  // What ended it early: an exception from the callback, or the loss of the cluster.
  std::exception_ptr error() const;

 private:
  friend class Parameter;
  std::shared_ptr<api::Follower> follower_;
};

// A handle to a tensor on the servers. Copies are cheap, keep the connection open, and may be used
// from any thread. See Client for the order of calls and for their `_async` forms.
class Parameter {
 public:
  const std::string& name() const { return config().name; }
  // Counts from 0 in order of creation, and is the same for every client.
  int id() const;
  const ParameterConfig& config() const;
  const std::string& dtype() const { return config().dtype; }
  const Dims& dims() const { return config().dims; }
  const Lod& lod() const { return config().lod; }
  // "value", "gradient" and the optimizer's slots, under torch.optim's names.
  std::vector<std::string> buffer_names() const;

  // The latest version on the servers. It starts at 0, and each update adds 1.
  int64_t version() const;
  std::future<int64_t> version_async() const;

  // The latest value. If this client has pulled that version before, no tensor bytes move.
  Value pull() const;
  std::future<Value> pull_async() const;

  // Has the optimizer apply a gradient with the parameter's dimensions.
  PushResult push(Array gradient) const;
  std::future<PushResult> push_async(Array gradient) const;

  // What this client has staged for the buffer, or else what the servers hold. "gradient" is the
  // last one applied or set. "momentum" also names `momentum_buffer` and `exp_avg`.
  Value get_buffer(std::string buffer) const;
  std::future<Value> get_buffer_async(std::string buffer) const;

  // Stages new content. No pull and no other client sees it before `set_value_updated`.
  void set_buffer(std::string buffer, Array values) const;
  std::future<void> set_buffer_async(std::string buffer, Array values) const;

  // Publishes everything staged as one new version, and returns it. After a failure it all stays
  // staged.
  int64_t set_value_updated() const;
  std::future<int64_t> set_value_updated_async() const;

  // Forgets everything staged.
  void discard_staged() const;
  std::future<void> discard_staged_async() const;

  // Returns the latest version once it is above `seen_version`, or throws TimeoutError. The default
  // timeout is the client's. It holds up no other call.
  int64_t wait_for_update(int64_t seen_version, std::optional<Seconds> timeout = {}) const;
  std::future<int64_t> wait_for_update_async(int64_t seen_version,
                                             std::optional<Seconds> timeout = {}) const;

  // Calls `callback(version)` on a thread of its own after each later update. Versions that appear
  // during a callback are reported as one, the latest. The callback may use the client.
  Subscription subscribe(std::function<void(int64_t)> callback) const;

 protected:
  friend class Client;
  Parameter(std::shared_ptr<api::Connection> connection, std::shared_ptr<api::Entry> entry)
      : connection_(std::move(connection)), entry_(std::move(entry)) {}

  std::shared_ptr<api::Connection> connection_;
  std::shared_ptr<api::Entry> entry_;
};

// What a key that a dynamic table does not hold reads as. Neither mode inserts it.
enum class ReadMode {
  kTraining,  // The row that its first update will start from.
  kReadOnly,  // Zeros.
};

enum class Pooling { kSum, kMean };

// Groups a list of keys, so that one row travels for each bag instead of each key.
struct Bags {
  std::vector<int64_t> offsets{};  // Where each bag starts among the keys. An empty bag is zeros.
  Pooling pooling = Pooling::kSum;
  std::vector<float> weights{};  // A factor for each key, or none.
};

// A parameter that is read and updated by rows. Arrays have one row for each key, or for each bag.
// Keys may repeat: their gradients are added up.
class Table : public Parameter {
 public:
  // Throws InvalidArgumentError if the parameter is not a table.
  explicit Table(const Parameter& parameter);

  // The elements in a row.
  int64_t dim() const;

  int64_t size() const;
  std::future<int64_t> size_async() const;

  // In rising order.
  Keys keys() const;
  std::future<Keys> keys_async() const;

  Value pull(Keys keys, ReadMode mode = ReadMode::kTraining) const;
  std::future<Value> pull_async(Keys keys, ReadMode mode = ReadMode::kTraining) const;

  PushResult push(Keys keys, Array gradients) const;
  std::future<PushResult> push_async(Keys keys, Array gradients) const;

  Value pull_pooled(Keys keys, Bags bags, ReadMode mode = ReadMode::kTraining) const;
  std::future<Value> pull_pooled_async(Keys keys, Bags bags,
                                       ReadMode mode = ReadMode::kTraining) const;

  PushResult push_pooled(Keys keys, Bags bags, Array gradients) const;
  std::future<PushResult> push_pooled_async(Keys keys, Bags bags, Array gradients) const;

  Value get_buffer(std::string buffer, Keys keys) const;
  std::future<Value> get_buffer_async(std::string buffer, Keys keys) const;

  // Publishing inserts the keys that the table lacks.
  void set_buffer(std::string buffer, Keys keys, Array values) const;
  std::future<void> set_buffer_async(std::string buffer, Keys keys, Array values) const;
};

}  // namespace shoal::v1
