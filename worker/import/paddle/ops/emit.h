#pragma once

#include "worker/import/paddle/call.h"

namespace shoal::paddle {

// Short ways to write common groups of ONNX ops. All throw InputError.

// A scalar of the type of `like`.
Wire scalar_like(GraphBuilder& graph, const Wire& like, double value);
// `type` applied to `x` and a constant, as in x * 2.
Wire with_scalar(GraphBuilder& graph, const std::string& type, const Wire& x, double value);
Wire clamp(GraphBuilder& graph, const Wire& x, double low, double high);
// x * clamp(x + offset, 0, top) / scale.
Wire hard_swish(GraphBuilder& graph, const Wire& x, double offset, double top, double scale);
// `x` broadcast to `shape`.
Wire spread(GraphBuilder& graph, const Wire& x, const Wire& shape);
Wire filled(GraphBuilder& graph, const Wire& shape, DType dtype, double value);

Wire reshape(GraphBuilder& graph, const Wire& x, const Shape& shape);  // 0 keeps a size.
Wire reshape(GraphBuilder& graph, const Wire& x, const Wire& shape);   // 0 is a size.
Wire unsqueeze(GraphBuilder& graph, const Wire& x, const Shape& axes);
Wire squeeze(GraphBuilder& graph, const Wire& x, const Shape& axes);
Wire transpose(GraphBuilder& graph, const Wire& x, const Shape& order);
Wire move_axis(GraphBuilder& graph, const Wire& x, int64_t from, int64_t to);
Wire concat(GraphBuilder& graph, const Wires& parts, int64_t axis = 0);
Wires equal_parts(GraphBuilder& graph, const Wire& x, int64_t axis, int64_t count);
Wire slice(GraphBuilder& graph, const Wire& x, int64_t axis, int64_t begin, int64_t end);
// x[index] along `axis`, which goes.
Wire pick(GraphBuilder& graph, const Wire& x, int64_t index, int64_t axis = 0);
// `type` is ReduceSum or the like. No axes means none, not all.
Wire reduce(GraphBuilder& graph, const std::string& type, const Wire& x, const Shape& axes,
            bool keeps_dimensions);
// A tensor of one element as one without dimensions.
Wire as_scalar(GraphBuilder& graph, const Wire& x);
// The dimensions before `axis` become the rows, and the rest the columns.
Wire as_matrix(GraphBuilder& graph, const Wire& x, int64_t axis);
// `x` with the axes from `begin` up to `end` replaced by the sizes in `middle`.
Wire regroup(GraphBuilder& graph, const Wire& x, int64_t begin, int64_t end, const Wire& middle);
// A vector shaped to broadcast along `axis` of a tensor of that rank.
Wire along_axis(GraphBuilder& graph, const Wire& vector, int64_t axis, int64_t rank);

// The sizes of the axes from `begin` up to `end`, as an int64 vector: a constant if they are known.
Wire sizes(GraphBuilder& graph, const Wire& x, int64_t begin = 0, int64_t end = INT64_MAX);
// The size of one axis, as a vector of one.
Wire size_along(GraphBuilder& graph, const Wire& x, int64_t axis);
// 0, 1, ... up to `count`, which has one element.
Wire count_to(GraphBuilder& graph, const Wire& count);

Shape axes_between(int64_t begin, int64_t end);
// The elements of a wire that must be a constant. `what` names it in the error.
Shape known_integers(const Wire& wire, std::string_view what);

// A number among the op's attributes, as the float that ONNX's attributes are.
float narrow_setting(const Call& call, std::string_view name, double fallback);
// `x` plus the op's Bias, if it has one.
Wire plus_bias(const Call& call, const Wire& x);

// Whether the op's `data_format` or `data_layout` puts the channels last.
bool has_channels_last(const Call& call);

// A tensor in the op's layout with its channels second, as ONNX has them, and the reverse.
Wire channels_second(const Call& call, const Wire& x);
Wire in_own_layout(const Call& call, const Wire& x);

// The vector of numbers that `assign_value` and `set_value` hold in one of several attributes.
Tensor listed_values(const Call& call, DType dtype);

// Whether `x` is of a floating type, of any width.
bool is_real(const Wire& x);
// Refuses a count from the file that no real model has, before room is made for it.
int64_t checked_count(int64_t count, std::string_view what);

// `type` applied to X and Y, where Y's dimensions start at the op's `axis`.
Wire broadcast_op(const Call& call, const std::string& type);
// PReLU in the `mode` "all", "channel" or "element".
Wire prelu(GraphBuilder& graph, const Wire& x, const Wire& alpha, std::string_view mode,
           bool channels_last = false);
// An activation by its op's name, with default attributes. "" and "identity" are none.
Wire activate(const Call& call, std::string_view name, const Wire& x);

}  // namespace shoal::paddle
