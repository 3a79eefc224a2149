// Ops that pick elements by their values. A host op finds the places and a gather fetches the
// elements, so gradients flow.

#include <bit>
#include <cmath>

#include "worker/lower/all_rules.h"
#include "worker/program/host_op.h"

namespace shoal::lowering {
namespace {

// Numbers that sort as the elements do. NaNs come last, and the two zeros are equal.
std::vector<uint64_t> sort_keys(const Tensor& tensor) {
  constexpr uint64_t kTopBit = uint64_t{1} << 63;
  if (!is_floating(tensor.dtype())) {
    std::vector<uint64_t> keys = tensor.to_vector<uint64_t>();
    if (tensor.dtype() == DType::kUint64) return keys;
    for (uint64_t& key : keys) key ^= kTopBit;
    return keys;
  }
  std::vector<uint64_t> keys(tensor.size());
  std::ranges::transform(tensor.to_vector<double>(), keys.begin(), [](double number) {
    if (std::isnan(number)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(number);
    return number < 0 ? ~bits : bits | kTopBit;
  });
  return keys;
}

Value with_axis_moved(Value x, int64_t from, int64_t to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, std::move(order));
}

// Along the last axis. Of equal elements the first comes first.
void find_top_places(const Tensor& x, bool largest, const Tensor& result) {
  const std::vector<uint64_t> keys = sort_keys(x);
  const int64_t size = x.shape().back();
  const int64_t count = result.shape().back();
  std::vector<std::pair<uint64_t, int64_t>> ranked(size);
  auto out = result.values<int64_t>().begin();
  for (int64_t first = 0; first < x.size(); first += size) {
    for (int64_t i = 0; i < size; ++i)
      ranked[i] = {largest ? ~keys[first + i] : keys[first + i], i};
    std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end());
    out = std::transform(ranked.begin(), ranked.begin() + count, out,
                         [](const auto& entry) { return entry.second; });
  }
}

Value top_k(const Call& call) {
  const int64_t axis = call.integer("axis", -1);
  const Value x = with_axis_moved(call[0], axis, -1);
  const int64_t count = call.optional(1) ? call.whole_number(1) : call.node.require<int64_t>("k");
  if (count < 0 || count > x.dimension(-1)) {
    throw InputError("cannot take {} of {} elements", count, x.dimension(-1));
  }
  Shape shape = x.shape();
  shape.back() = count;
  const auto compute = [largest = call.node.flag("largest", true)](std::span<const Tensor> in,
                                                                   const Tensor& out) {
    find_top_places(in[0], largest, out);
  };
  const Value places = on_host({"TopK", compute}, {x}, DType::kInt64, std::move(shape));
  call.set_output(1, with_axis_moved(places, -1, axis));
  return with_axis_moved(gather_elements(x, places, -1), -1, axis);
}

// The row-major positions of the elements that are not zero.
Value true_positions(const Call& call, Value x) {
  const Value mask = cast(x, DType::kBool);
  const int64_t count = call.content(sum_all(cast(mask, DType::kInt64))).to_vector<int64_t>()[0];
  const auto compute = [](std::span<const Tensor> in, const Tensor& out) {
    const std::span<const bool> set = in[0].values<const bool>();
    const std::span<int64_t> found = out.values<int64_t>();
    std::ranges::fill(found, 0);
    for (size_t i = 0, next = 0; i < set.size() && next < found.size(); ++i) {
      if (set[i]) found[next++] = static_cast<int64_t>(i);
    }
  };
  return on_host({call.node.op, compute}, {mask}, DType::kInt64, {count});
}

Value non_zero(const Call& call) {
  const Value x = call[0];
  const Value found = unsqueeze(true_positions(call, x), 0);
  const auto column = [&](const Shape& numbers) {
    return call.program.constant(Tensor::of({x.rank(), 1}, numbers));
  };
  Shape strides(x.rank(), 1);
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * x.shape()[axis];
  }
  return binary(Op::kRemainder, found / column(strides), column(x.shape()));
}

// Without the attribute, an op works on the elements in row-major order.
std::pair<Value, int64_t> operand_and_optional_axis(const Call& call) {
  const auto* axis = call.node.find<int64_t>("axis");
  if (axis == nullptr) return {reshape(call[0], {call[0].size()}), 0};
  return {call[0], call[0].axis(*axis)};
}

Value compress(const Call& call) {
  if (call[1].rank() != 1) {
    throw InputError("the condition must be a vector, not {}", to_string(call[1].shape()));
  }
  const auto [x, axis] = operand_and_optional_axis(call);
  return gather(x, true_positions(call, call[1]), axis);
}

// Gives equal rows the same number: their rank, or else their order of first appearance.
void number_distinct_rows(const Tensor& x, bool sorted, std::span<int64_t> numbers) {
  const std::vector<uint64_t> keys = sort_keys(x);
  const size_t width = keys.size() / numbers.size();
  const auto precedes = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  Axes order = axis_range(0, std::ssize(numbers));
  std::ranges::sort(order, precedes);
  int64_t rank = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i > 0 && precedes(order[i - 1], order[i])) ++rank;
    numbers[order[i]] = rank;
  }
  if (sorted) return;
  Axes renumbered(rank + 1, -1);
  int64_t next = 0;
  for (int64_t& number : numbers) {
    if (renumbered[number] < 0) renumbered[number] = next++;
    number = renumbered[number];
  }
}

Value unique_slices(const Call& call) {
  const auto [x, axis] = operand_and_optional_axis(call);
  const int64_t size = x.shape()[axis];
  const auto compute = [sorted = call.node.flag("sorted", true)](std::span<const Tensor> in,
                                                                 const Tensor& out) {
    number_distinct_rows(in[0], sorted, out.values<int64_t>());
  };
  const Value groups =
      on_host({"Unique", compute}, {with_axis_moved(x, axis, 0)}, DType::kInt64, {size});
  const int64_t count =
      size == 0 ? 0 : call.content(reduce(Op::kReduceMax, groups, {0})).to_vector<int64_t>()[0] + 1;
  const Value zeros = filled(groups, {count}, 0);
  // The last write stays, so write backwards.
  const auto backwards = [&](Value it) { return slice(it, {0, size - 1, -1}, size); };
  const Value firsts =
      scatter(Op::kScatter, zeros, backwards(groups), backwards(positions(call.program, size)), 0);
  return call.results({gather(x, firsts, axis), firsts, groups,
                       scatter(Op::kScatterAdd, zeros, groups, filled(groups, {size}, 1), 0)});
}

}  // namespace

void add_selection_rules(Rules& rules) {
  rules["TopK"] = top_k;
  rules["NonZero"] = non_zero;
  rules["Compress"] = compress;
  rules["Unique"] = unique_slices;
}

}  // namespace shoal::lowering
