#include "worker/backend/cpu/plan.h"

#include <fmt/ranges.h>
#include <omp.h>

#include "worker/backend/cpu/loop_fusion.h"

namespace shoal::cpu {
namespace {

constexpr size_t kAlignment = 64;

}  // namespace

class Plan::Runner final : public Executable {
 public:
  Runner(std::vector<Buffer> buffers, std::vector<Step> steps, size_t arena_bytes, int threads,
         std::shared_ptr<OpTimes> times)
      : buffers_(std::move(buffers)),
        steps_(std::move(steps)),
        arena_(Tensor::lasting(DType::kUint8, {static_cast<int64_t>(arena_bytes)})),
        threads_(threads),
        times_(std::move(times)) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs) override {
    omp_set_num_threads(threads_);
    for (const Step& step : steps_) {
      addresses_.clear();
      for_each_view(step, [&](const View& view) {
        addresses_.push_back(start(buffers_[view.buffer], inputs, outputs) +
                             view.offset * static_cast<int64_t>(size_of(view.dtype)));
      });
      step.account != nullptr ? run_timed(step) : step.run(addresses_);
    }
  }

  size_t working_bytes() const override { return arena_.bytes().size(); }

 private:
  void run_timed(const Step& step) {
    const auto begin = Timeline::Clock::now();
    step.run(addresses_);
    const auto end = Timeline::Clock::now();
    auto& [kind, time] = *step.account;
    time += end - begin;
    if (times_->timeline != nullptr) times_->timeline->add(kind, begin, end, step.detail);
  }

  std::byte* start(const Buffer& buffer, std::span<const void* const> inputs,
                   std::span<void* const> outputs) const {
    switch (buffer.kind) {
      case Kind::kInput:
        return const_cast<std::byte*>(static_cast<const std::byte*>(inputs[buffer.place]));
      case Kind::kOutput:
        return static_cast<std::byte*>(outputs[buffer.place]);
      case Kind::kConstant:
        return buffer.content.bytes().data();
      case Kind::kTemporary:
        break;
    }
    return arena_.bytes().data() + buffer.place;
  }

  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  Tensor arena_;
  int threads_;
  std::shared_ptr<OpTimes> times_;
  std::vector<std::byte*> addresses_;
};

View Plan::add_buffer(Kind kind, DType dtype, const Shape& shape, const Axes& order) {
  buffers_.push_back({{.bytes = element_count(shape) * size_of(dtype)}, kind});
  return {static_cast<int>(buffers_.size()) - 1, dtype, shape, dense_strides(shape, order)};
}

View Plan::input(DType dtype, const Shape& shape) {
  View view = add_buffer(Kind::kInput, dtype, shape, row_major_order(std::ssize(shape)));
  buffers_.back().place = input_count_++;
  return view;
}

View Plan::constant(const Tensor& tensor) {
  View view = add_buffer(Kind::kConstant, tensor.dtype(), tensor.shape(),
                         row_major_order(std::ssize(tensor.shape())));
  buffers_.back().content = tensor;
  return view;
}

View Plan::allocate(DType dtype, const Shape& shape, const Axes& order, bool is_constant) {
  View view = add_buffer(is_constant ? Kind::kConstant : Kind::kTemporary, dtype, shape, order);
  if (is_constant) buffers_.back().content = Tensor::lasting(dtype, shape);
  return view;
}

std::byte* Plan::constant_address(const View& view) const {
  return buffers_[view.buffer].content.bytes().data() + view.offset * size_of(view.dtype);
}

void Plan::add(Step step) {
  if (step.outputs[0].size() == 0) return;
  if (step.loop) step.run = step.loop->make(step.loop->views, threads_);
  if (!is_constant(step.outputs[0])) {
    if (times_) step.account = &*times_->by_kind.try_emplace(std::string(label_.first)).first;
    if (times_ && times_->timeline != nullptr) {
      // Without the model's path, which every op would repeat.
      const size_t node = label_.second.find("node '");
      step.detail =
          fmt::format("{} to {}", label_.second.substr(node == std::string_view::npos ? 0 : node),
                      step.outputs[0].shape);
    }
    steps_.push_back(std::move(step));
    return;
  }
  std::vector<std::byte*> addresses;
  for_each_view(step, [&](const View& view) { addresses.push_back(constant_address(view)); });
  step.run(addresses);
}

void Plan::time_as_fused(Step& step, std::span<const Step> members) {
  if (!times_) return;
  step.account = &*times_->by_kind.try_emplace("fused loop").first;
  step.detail = fmt::format("{} ops from {}", members.size(), members[0].detail);
}

View Plan::copy_once(const View& view, const std::vector<uint8_t>& layout,
                     const std::function<View()>& make) {
  View& copy = copies_[{view.buffer, view.offset, view.shape, view.strides, layout}];
  if (copy.buffer < 0) copy = make();
  return copy;
}

bool Plan::bind_output(const View& view, size_t index) {
  Buffer& buffer = buffers_[view.buffer];
  if (buffer.kind != Kind::kTemporary || !view.is_row_major() ||
      view.size() * size_of(view.dtype) != buffer.bytes) {
    return false;
  }
  buffer.kind = Kind::kOutput;
  buffer.place = index;
  return true;
}

void Plan::measure_lifetimes() {
  for (int index = 0; index < std::ssize(steps_); ++index) {
    for_each_view(steps_[index], [&](const View& view) { buffers_[view.buffer].use_at(index); });
  }
}

void Plan::reuse_dead_inputs() {
  // Going backwards lets a whole chain of in-place steps end up in the caller's output.
  std::vector<int> home(buffers_.size());
  for (int i = 0; i < std::ssize(home); ++i) home[i] = i;
  for (int index = static_cast<int>(steps_.size()) - 1; index >= 0; --index) {
    const Step& step = steps_[index];
    const View& output = step.outputs[0];
    if (!step.in_place || buffers_[output.buffer].first_step != index) continue;
    const auto is_reusable = [&](const View& input) {
      const Buffer& buffer = buffers_[input.buffer];
      return buffer.kind == Kind::kTemporary && buffer.last_step == index &&
             buffer.bytes == buffers_[output.buffer].bytes &&
             std::ranges::all_of(step.inputs, [&](const View& other) {
               return other.buffer != input.buffer || other.has_same_elements(output);
             });
    };
    const auto dead = std::ranges::find_if(step.inputs, is_reusable);
    if (dead != step.inputs.end()) home[dead->buffer] = home[output.buffer];
  }
  for (Step& step : steps_) {
    for_each_view(step, [&](View& view) { view.buffer = home[view.buffer]; });
  }
  for (Buffer& buffer : buffers_) buffer.first_step = buffer.last_step = -1;
  measure_lifetimes();
}

size_t Plan::pack_arena() {
  std::vector<Tenant*> tenants;
  for (Buffer& buffer : buffers_) {
    if (buffer.first_step < 0) buffer.content = {};
    if (buffer.first_step >= 0 && buffer.kind == Kind::kTemporary) tenants.push_back(&buffer);
  }
  return place_in_arena(std::move(tenants), kAlignment);
}

// Each becomes a step, right after the last that touches its outputs or an earlier milestone's.
void Plan::add_milestones(const Wiring& wiring) {
  std::map<size_t, int> last_steps;
  for (const Buffer& buffer : buffers_) {
    if (buffer.kind == Kind::kOutput) last_steps[buffer.place] = buffer.last_step;
  }
  int last = -1;
  for (size_t i = 0; i < wiring.milestones.size(); ++i) {
    for (const size_t output : wiring.milestones[i]) last = std::max(last, last_steps.at(output));
    steps_.insert(steps_.begin() + last + 1 + static_cast<int64_t>(i),
                  {.run = [i, announce = wiring.on_milestone](Addresses) { announce(i); }});
  }
}

std::unique_ptr<Executable> Plan::finish(const Wiring& wiring) {
  steps_ = fuse_loops(*this, std::move(steps_));
  for (Step& step : steps_) step.loop.reset();
  measure_lifetimes();
  reuse_dead_inputs();
  const size_t arena_bytes = pack_arena();
  add_milestones(wiring);
  return std::make_unique<Runner>(std::move(buffers_), std::move(steps_), arena_bytes, threads_,
                                  times_);
}

}  // namespace shoal::cpu
