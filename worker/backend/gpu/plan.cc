#include "worker/backend/gpu/plan.h"

namespace shoal::gpu {
namespace {

// How many steps back a loop looks for one to join.
constexpr int kLookBack = 24;

bool must_follow(std::span<const Argument> later, std::span<const Argument> earlier) {
  return std::ranges::any_of(later, [&](const Argument& a) {
    return std::ranges::any_of(earlier, [&](const Argument& b) {
      return a.buffer == b.buffer && (a.is_written || b.is_written);
    });
  });
}

}  // namespace

std::vector<Argument> arguments_of(const Loop& loop) {
  std::vector<Argument> arguments;
  const auto note = [&](int buffer, bool is_written) {
    const auto found = std::ranges::find(arguments, buffer, &Argument::buffer);
    if (found != arguments.end()) {
      found->is_written |= is_written;
    } else if (buffer >= 0) {
      arguments.push_back({buffer, is_written});
    }
  };
  for (const Term& term : loop.terms) note(term.view.buffer, false);
  for (const Store& store : loop.stores) note(store.view.buffer, true);
  return arguments;
}

Plan::Plan() { faults = allocate(DType::kUint64, {2}, Buffer::Kind::kLasting); }

View Plan::allocate(DType dtype, const Shape& shape, const Axes& order, Buffer::Kind kind,
                    bool is_narrow) {
  Buffer& buffer = buffers.emplace_back(Buffer{{}, kind, dtype, is_narrow});
  buffer.bytes = element_count(shape) * buffer.element_bytes();
  return {static_cast<int>(buffers.size()) - 1, dtype, shape, dense_strides(shape, order)};
}

View Plan::allocate(DType dtype, const Shape& shape, Buffer::Kind kind) {
  return allocate(dtype, shape, row_major_order(std::ssize(shape)), kind);
}

View Plan::constant(const Tensor& tensor) {
  View view = allocate(tensor.dtype(), tensor.shape(), Buffer::Kind::kConstant);
  buffer(view).content = tensor;
  return view;
}

Buffer::Kind Plan::kind_for(const Expression& value) const {
  const auto varies = [&](const Term& term) {
    return term.view.buffer > faults.buffer &&
           buffers[term.view.buffer].kind != Buffer::Kind::kConstant;
  };
  // A constant that is spread over a large shape is cheaper to make again than to keep.
  const bool is_worth_keeping = value.full_reads() > 0;
  return is_worth_keeping && std::ranges::none_of(value.terms, varies) ? Buffer::Kind::kConstant
                                                                       : Buffer::Kind::kTemporary;
}

void Plan::add(Loop loop) {
  if (element_count(loop.shape) == 0) return;
  std::vector<Argument> arguments = arguments_of(loop);
  const bool is_constant = buffer(loop.stores[0].view).kind == Buffer::Kind::kConstant;
  int looked = 0;
  for (auto step = steps.rbegin(); step != steps.rend() && looked++ < kLookBack; ++step) {
    Loop* earlier = std::get_if<Loop>(&step->work);
    if (earlier != nullptr && step->is_constant == is_constant && absorb(*earlier, loop)) {
      step->arguments = arguments_of(*earlier);
      return;
    }
    if (must_follow(arguments, step->arguments)) break;
  }
  add(Step{std::move(loop), std::move(arguments)});
}

void Plan::add(Step step) {
  step.is_constant = std::ranges::any_of(step.arguments, [&](const Argument& it) {
    return it.is_written && buffers[it.buffer].kind == Buffer::Kind::kConstant;
  });
  steps.push_back(std::move(step));
}

View Plan::stored(const Expression& value) {
  const View* view = value.as_view();
  return view != nullptr ? *view : dense(value, value.preferred_order());
}

View Plan::dense(const Expression& value, const Axes& order, bool is_narrow) {
  const auto fits = [&](const View& view) {
    return view.offset == 0 && view.is_dense_in(order) && buffer(view).is_narrow == is_narrow;
  };
  if (const View* view = value.as_view(); view != nullptr && fits(*view)) return *view;
  for (const auto& [source, copy] : copies_) {
    if (source.shape == value.shape && source.result == value.result &&
        source.terms == value.terms && source.dtype == value.dtype && fits(copy)) {
      return copy;
    }
  }
  View copy = allocate(value.dtype, value.shape, order, kind_for(value), is_narrow);
  add(store_loop(value, copy));
  copies_.emplace_back(value, copy);
  return copy;
}

Expression Plan::checked(const Expression& indices, int64_t size, const std::string& origin) {
  if (size == 0) throw InputError("{}: there are no entries to select from", origin);
  checks.push_back({origin, size, element_count(indices.shape)});
  const Shape strides = dense_strides(indices.shape, row_major_order(std::ssize(indices.shape)));
  return compute(DType::kInt64,
                 fmt::format("checked_index($0, {}, {}, $1, $2)", size, checks.size() - 1),
                 {indices, position(indices.shape, strides), address(faults)});
}

}  // namespace shoal::gpu
