#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/optimizer/update_rule.h"
#include "ps/store/change.h"
#include "ps/store/gate.h"
#include "ps/store/snapshot.h"

namespace shoal::ps {

// Sums that are kept apart by shard until all servers' are in, so that their total does not depend
// on the number of servers.
using ShardSums = std::array<double, kShardCount>;

// A parameter's version, held by someone who will ask what has changed since.
using Mark = std::shared_ptr<const int64_t>;

// The part of a parameter that one server holds, with its optimizer state and its weights from
// before the last change. Callers have checked keys and sizes, and hold the store's gate for
// whatever changes rows or moves them.
class Parameter : public std::enable_shared_from_this<Parameter> {
 public:
  // The gradients that the last update was given, if they were kept.
  struct KeptGradient {
    std::vector<Slice> slices;
    float scale = 1;
  };

  Parameter(ParameterConfig config, const Placement& placement)
      : config_(std::move(config)), placement_(placement) {}
  virtual ~Parameter() = default;

  const ParameterConfig& config() const { return config_; }
  const Placement& placement() const { return placement_; }
  const ParameterState& state() const { return state_; }
  void set_state(const ParameterState& state) { state_ = state; }
  const KeptGradient& gradient() const { return gradient_; }
  void keep(KeptGradient gradient) { gradient_ = std::move(gradient); }
  // Whether the current or last change keeps the weights from before it.
  bool keeps_previous() const { return keeps_previous_; }
  void keep_previous(bool keeps) { keeps_previous_ = keeps; }

  virtual int64_t row_count() const = 0;
  virtual int64_t bytes() const = 0;

  // Sets a plane of consecutive rows that this server holds.
  virtual void fill(RowRange rows, const float* values, int plane) = 0;
  // Throws InputError, and changes nothing, if the data does not fit.
  virtual void load(int shard, const ShardData& data) = 0;

  Mark mark();
  // Whether `mark` is this parameter's, and rows have changed only by updates since.
  bool honours(const Mark& mark) const;
  void forget_marks() { marks_.clear(); }
  // `since` is null or honoured.
  virtual std::unique_ptr<PinnedParameter> pin(std::shared_ptr<Gate> gate, Mark since) = 0;

  // An update is cut into parts that may run at once; this returns how many. The slices are all
  // gradients or all assignments, and live until it ends. Nothing changes before `open`.
  virtual size_t stage(std::span<const Slice> slices, bool assigns, int threads) = 0;
  // At most this many more bytes will be in use. It is closer once every part is prepared.
  virtual int64_t most_growth() const { return 0; }
  // And at most this many for what snapshots need, unless they are given up.
  virtual int64_t most_image_bytes() const { return 0; }
  virtual void give_up_snapshots() {}
  virtual void prepare(size_t /*part*/) {}
  // Of the summed gradient, before any scale. `add_squares` follows the last part.
  virtual void measure(size_t part) = 0;
  virtual void add_squares(ShardSums& sums) const = 0;
  // The state is already the new one when these three run.
  virtual void open() = 0;
  virtual void update(size_t part, const UpdateRule& rule) = 0;
  virtual void close() {}
  // In place of those three.
  virtual void cancel() {}

 protected:
  // The earliest version that anyone still holds a mark of.
  std::optional<int64_t> oldest_mark();
  // Throws InputError unless the planes that `data` has are of `rows` rows.
  void check_planes(int shard, const ShardData& data, size_t rows) const;
  [[noreturn]] void refuse_shard(int shard, std::string_view fault) const;

 private:
  ParameterConfig config_;
  Placement placement_;
  ParameterState state_;
  KeptGradient gradient_;
  bool keeps_previous_ = true;
  std::vector<std::weak_ptr<const int64_t>> marks_;
};

}  // namespace shoal::ps
