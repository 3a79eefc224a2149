#include "worker/backend/gpu/kernel_writer.h"

#include <bit>
#include <limits>

namespace shoal::gpu {
namespace {

// About what a large GPU keeps in flight.
constexpr int64_t kWantedBlocks = 1024;
// A thread makes this many trips before a second kernel is worth its launch.
constexpr int64_t kMostUnsplitTrips = 32;
constexpr int64_t kLeastSplitTrips = 8;
constexpr int64_t kLeastElementsToPack = 1 << 14;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t lanes_for(int64_t count, int64_t most) {
  return std::min<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(count)), most);
}

// A thread takes `pack` neighbours along the innermost dimension. A block is `kept_lanes` places in
// the result by `reduced_lanes` threads that share the work of each.
class KernelWriter {
 public:
  KernelWriter(Plan& plan, Loop loop) : plan_(plan), loop_(std::move(loop)) {
    merge_views();
    choose_geometry();
  }

  // The kernel, and then any loop that finishes its reductions.
  std::pair<Step, std::optional<Loop>> write() {
    std::optional<Loop> finish;
    if (splits_ > 1) finish = divert_to_partial_results();
    arguments_ = arguments_of(loop_);
    write_head();
    write_trip();
    write_results();
    return {Step{Kernel{std::move(text_), divide_up(kept_, kept_lanes_), splits_}, arguments_},
            std::move(finish)};
  }

 private:
  template <typename... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    text_ += fmt::format(format, std::forward<Values>(values)...) + "\n";
  }

  void merge_views() {
    std::vector<View*> places;
    for (Term& term : loop_.terms) {
      if (term.follows_loop()) places.push_back(&term.view);
    }
    for (Store& store : loop_.stores) {
      if (store.kind != Store::Kind::kScatter) places.push_back(&store.view);
    }
    views_.reserve(places.size() + 1);
    for (const View* view : places) views_.push_back(*view);
    views_.push_back({.shape = loop_.shape, .strides = Shape(loop_.shape.size(), 0)});
    merge_dimensions(views_, loop_.order);
    for (View& view : views_) {
      if (view.rank() == 0) view.shape = {1}, view.strides = {0};
    }
    for (size_t i = 0; i < places.size(); ++i) *places[i] = views_[i];
    shape_ = views_.back().shape;
  }

  bool is_reduced(size_t axis) const {
    const Store* reduction = loop_.first(Store::Kind::kReduce);
    return reduction != nullptr && reduction->view.strides[axis] == 0;
  }

  void choose_geometry() {
    const int64_t size = element_count(shape_);
    const bool has_narrow = std::ranges::any_of(
        views_, [&](const View& view) { return view.buffer >= 0 && plan_.buffer(view).is_narrow; });
    // A block's 48 KiB of shared memory hold 32 bytes a thread for each of a loop's stores.
    const bool has_wide = std::ranges::any_of(
        loop_.stores, [](const Store& store) { return size_of(store.view.dtype) > 4; });
    if (size >= kLeastElementsToPack && loop_.first(Store::Kind::kScatter) == nullptr) {
      pack_ = has_narrow && !has_wide && shape_.back() % 8 == 0 ? 8
              : shape_.back() % 4 == 0                          ? 4
                                                                : 1;
    }
    shape_.back() /= pack_;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      (is_reduced(axis) ? reduced_ : kept_) *= shape_[axis];
    }
    // Neighbouring threads go along the innermost dimension, whichever kind it is.
    reduces_innermost_ = is_reduced(shape_.size() - 1);
    if (reduces_innermost_) {
      reduced_lanes_ = lanes_for(reduced_, kBlockThreads);
    } else {
      const int64_t side_by_side = lanes_for(kept_, size >= 1 << 20 ? 32 : 8);
      reduced_lanes_ = lanes_for(reduced_, kBlockThreads / side_by_side);
    }
    kept_lanes_ = kBlockThreads / reduced_lanes_;
    const int64_t trips = divide_up(reduced_, reduced_lanes_);
    if (trips > kMostUnsplitTrips) {
      splits_ = std::clamp<int64_t>(kWantedBlocks / divide_up(kept_, kept_lanes_), 1,
                                    trips / kLeastSplitTrips);
    }
  }

  int64_t result_size() const { return kept_ * (reduces_innermost_ ? 1 : pack_); }

  Loop divert_to_partial_results() {
    Loop finish;
    for (Store& store : loop_.stores) {
      if (store.kind != Store::Kind::kReduce) continue;
      const bool is_constant = plan_.buffer(store.view).kind == Buffer::Kind::kConstant;
      const View partial =
          plan_.allocate(store.view.dtype, {splits_, result_size()},
                         is_constant ? Buffer::Kind::kConstant : Buffer::Kind::kTemporary);
      View whole = sliced(partial, {}, 1);
      whole.buffer = std::exchange(store.view.buffer, partial.buffer);
      Loop one = reduce_loop(load(partial), store.op, whole);
      one.stores[0].value = merge_terms(finish.terms, one.terms)[0];
      finish.stores.push_back(one.stores[0]);
      finish.shape = one.shape;
      finish.order = one.order;
    }
    return finish;
  }

  std::string pointer(const View& view) const {
    const auto found = std::ranges::find(arguments_, view.buffer, &Argument::buffer);
    return fmt::format("p{}", found - arguments_.begin());
  }

  // Of the first of the thread's elements.
  std::string offset(const View& view) const {
    std::string sum = std::to_string(view.offset);
    for (int64_t axis = 0; axis < view.rank(); ++axis) {
      const int64_t stride = view.strides[axis] * (axis + 1 == view.rank() ? pack_ : 1);
      if (stride != 0) sum += fmt::format(" + i{} * {}", axis, stride);
    }
    return sum;
  }

  // The template arguments of `load` and `store`.
  std::string access(const View& view, int64_t pack) const {
    const bool is_aligned =
        view.offset % pack == 0 && std::all_of(view.strides.begin(), view.strides.end() - 1,
                                               [&](int64_t stride) { return stride % pack == 0; });
    return fmt::format("<{}, {}, {}>", pack, view.strides.back(), is_aligned);
  }

  bool needs_wide_index() const {
    const auto is_large = [](int64_t count) {
      return count > std::numeric_limits<int32_t>::max() / 2;
    };
    if (is_large(element_count(loop_.shape))) return true;
    return std::ranges::any_of(views_, [&](auto& view) {
      int64_t reach = std::abs(view.offset);
      for (int64_t axis = 0; axis < view.rank(); ++axis) {
        reach += std::abs(view.strides[axis]) * view.shape[axis];
      }
      return is_large(reach);
    });
  }

  void write_coordinates(std::string_view counter, bool reduced) {
    int64_t inner = 1;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      if (is_reduced(axis) != reduced) continue;
      const bool is_outermost = inner * shape_[axis] == (reduced ? reduced_ : kept_);
      line("const Index i{} = Index(Count({}) / {}{});", axis, counter, inner,
           is_outermost ? "" : fmt::format(" % {}", shape_[axis]));
      inner *= shape_[axis];
    }
  }

  void write_head() {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Buffer& buffer = plan_.buffers[arguments_[i].buffer];
      text_ += fmt::format("{}{}* __restrict__ p{}", i == 0 ? "(" : ", ",
                           buffer.is_narrow ? "Bfloat16" : type_name(buffer.dtype), i);
    }
    line(") {{");
    line("using Index = int{0}_t; using Count = uint{0}_t;", needs_wide_index() ? 64 : 32);
    line("const Index kept = Index(blockIdx.x) * {} + threadIdx.x / {} % {};", kept_lanes_,
         reduces_innermost_ ? reduced_lanes_ : 1, kept_lanes_);
    line("const Index lane = threadIdx.x / {} % {};", lane_distance(), reduced_lanes_);
    write_coordinates("kept", false);
    for (size_t i = 0; i < loop_.stores.size(); ++i) {
      const Store& store = loop_.stores[i];
      if (store.kind != Store::Kind::kReduce) continue;
      line("auto s{} = identity<{}, {}, {}>();", i, op_name(store.op), type_name(store.view.dtype),
           pack_);
    }
  }

  int64_t lane_distance() const { return reduces_innermost_ ? 1 : kept_lanes_; }

  std::string value_of(size_t index) const {
    const Term& term = loop_.terms[index];
    if (term.kind == Term::Kind::kLoad) return fmt::format("v{}.at[k]", index);
    if (term.kind == Term::Kind::kAddress) {
      return fmt::format("{} + {}", pointer(term.view), term.view.offset);
    }
    if (term.kind == Term::Kind::kPosition) {
      return fmt::format("{} + k * {}", offset(term.view), term.view.strides.back());
    }
    std::string code;
    for (size_t i = 0; i < term.code.size(); ++i) {
      if (term.code[i] == '$') {
        code += fmt::format("t{}", term.operands[term.code[++i] - '0']);
      } else {
        code += term.code[i];
      }
    }
    return code;
  }

  void write_trip() {
    line("if (kept < {}) {{", kept_);
    line("#pragma unroll {}", loop_.terms.size() < 16 ? 4 : 2);
    line("for (Index trip = Index(blockIdx.y) * {} + lane; trip < {}; trip += {}) {{",
         reduced_lanes_, reduced_, reduced_lanes_ * splits_);
    write_coordinates("trip", true);
    for (size_t i = 0; i < loop_.terms.size(); ++i) {
      const View& view = loop_.terms[i].view;
      if (loop_.terms[i].kind != Term::Kind::kLoad) continue;
      line("const auto v{} = load{}({} + ({}));", i, access(view, pack_), pointer(view),
           offset(view));
    }
    for (size_t i = 0; i < loop_.stores.size(); ++i) {
      const Store& store = loop_.stores[i];
      if (store.kind != Store::Kind::kPlain) continue;
      line("Pack<{}, {}> s{};", type_name(store.view.dtype), pack_, i);
    }
    line("#pragma unroll\nfor (int k = 0; k < {}; ++k) {{", pack_);
    for (size_t i = 0; i < loop_.terms.size(); ++i) line("const auto t{} = {};", i, value_of(i));
    for (size_t i = 0; i < loop_.stores.size(); ++i) {
      const auto& [kind, view, value, at, op] = loop_.stores[i];
      if (kind == Store::Kind::kPlain) {
        line("s{}.at[k] = t{};", i, value);
      } else if (kind == Store::Kind::kReduce) {
        line("s{0}.at[k] = apply<{1}, {2}>(s{0}.at[k], t{3});", i, op_name(op),
             type_name(view.dtype), value);
      } else {
        line("combine_at<{}, {}>({} + t{}, t{});", op_name(op), type_name(view.dtype),
             pointer(view), at, value);
      }
    }
    line("}}");
    for (size_t i = 0; i < loop_.stores.size(); ++i) {
      const View& view = loop_.stores[i].view;
      if (loop_.stores[i].kind != Store::Kind::kPlain) continue;
      line("store{}({} + ({}), s{});", access(view, pack_), pointer(view), offset(view), i);
    }
    line("}}\n}}");
  }

  void write_results() {
    for (size_t i = 0; i < loop_.stores.size(); ++i) {
      const Store& store = loop_.stores[i];
      if (store.kind != Store::Kind::kReduce) continue;
      const std::string op = op_name(store.op);
      line("const auto r{0} = across_lanes<{1}, {2}, {3}, {0}>({4}, lane);", i, op, reduced_lanes_,
           lane_distance(),
           reduces_innermost_ ? fmt::format("folded<{}>(s{})", op, i) : fmt::format("s{}", i));
      line("if (lane == 0 && kept < {}) store{}({} + (Index(blockIdx.y) * {} + {}), r{});", kept_,
           access(store.view, reduces_innermost_ ? 1 : pack_), pointer(store.view), result_size(),
           offset(store.view), i);
    }
    line("}}");
  }

  Plan& plan_;
  Loop loop_;
  std::vector<View> views_;
  Shape shape_;  // Merged, and counting packs.
  int64_t pack_ = 1;
  int64_t kept_ = 1;
  int64_t reduced_ = 1;
  bool reduces_innermost_ = false;
  int64_t kept_lanes_ = 1;
  int64_t reduced_lanes_ = 1;
  int64_t splits_ = 1;  // Blocks that share a reduction.
  std::vector<Argument> arguments_;
  std::string text_;
};

}  // namespace

void write_kernels(Plan& plan) {
  for (Step& step : std::exchange(plan.steps, {})) {
    Loop* first = std::get_if<Loop>(&step.work);
    if (first == nullptr) {
      plan.add(std::move(step));
      continue;
    }
    for (std::optional<Loop> loop = std::move(*first); loop;) {
      auto [kernel, finish] = KernelWriter(plan, *std::move(loop)).write();
      plan.add(std::move(kernel));
      loop = std::move(finish);
    }
  }
}

}  // namespace shoal::gpu
