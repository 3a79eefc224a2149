#include "worker/lower/all_rules.h"
#include "worker/lower/scatter_reduction.h"

namespace shoal::lowering {
namespace {

constexpr int64_t kMaxOneHotDepth = int64_t{1} << 28;

// What GatherND and ScatterND select, as rows of `data` with its indexed dimensions merged.
struct RowSelection {
  Value rows;
  Value indices;
};

RowSelection select_rows(Value data, Value indices, int64_t batch_rank) {
  const int64_t depth = indices.dimension(-1);
  if (batch_rank < 0 || batch_rank >= indices.rank() || batch_rank + depth > data.rank() ||
      leading(data.shape(), batch_rank) != leading(indices.shape(), batch_rank)) {
    throw InputError("indices {} do not fit data {}", to_string(indices.shape()),
                     to_string(data.shape()));
  }
  if (batch_rank == 0 && depth == 1) return {data, squeeze(indices, {-1})};
  if (batch_rank + depth == 0) {
    return {unsqueeze(data, 0), filled(indices, leading(indices.shape(), indices.rank() - 1), 0)};
  }
  Value position;
  for (int64_t axis = 0; axis < batch_rank + depth; ++axis) {
    const int64_t size = data.shape()[axis];
    const Value coordinate =
        axis < batch_rank
            ? positions(data.program(), size, axis, indices.rank() - 1)
            : checked_indices(squeeze(narrow(indices, -1, axis - batch_rank, 1), {-1}), size);
    position = position ? position * static_cast<double>(size) + coordinate : coordinate;
  }
  Shape shape(data.shape().begin() + batch_rank + depth - 1, data.shape().end());
  shape[0] = element_count(leading(data.shape(), batch_rank + depth));
  return {reshape(data, std::move(shape)),
          expand(position, leading(indices.shape(), indices.rank() - 1))};
}

Value scatter_rows(const Call& call, const RowSelection& selection) {
  const auto [rows, indices] = selection;
  const std::string reduction = call.choice("reduction", {"none", "add", "mul", "max", "min"});
  Value result;
  if (reduction == "none" || (reduction == "add" && rows.dtype() != DType::kBool)) {
    result =
        scatter(reduction == "add" ? Op::kScatterAdd : Op::kScatter, rows, indices, call[2], 0);
  } else {
    const Op op = reduction == "mul" ? Op::kMul : reduction == "min" ? Op::kMin : Op::kMax;
    result = scatter_combining(op, rows, indices, call[2]);
  }
  return reshape(result, call[0].shape());
}

// The dimensions up to `axis`, and those after it, as a matrix.
Value rows_through(Value x, int64_t axis) { return flatten(x, axis + 1); }

// Writes each batch entry's update into its cache, from that entry's own position on.
Value scatter_into_cache(const Call& call) {
  const Value cache = call[0];
  const int64_t axis = cache.axis(call.integer("axis", -2));
  const int64_t size = cache.shape()[axis];
  Shape shape = cache.shape();
  shape[axis] = call[1].dimension(axis);
  if (axis == 0 || call[1].shape() != shape || shape[axis] > size) {
    throw InputError("update {} does not fit cache {} along axis {}", to_string(call[1].shape()),
                     to_string(cache.shape()), axis);
  }
  Value places = positions(call.program, shape[axis], axis, axis + 1);
  if (call.optional(2)) {
    Shape per_entry(axis + 1, 1);
    per_entry[0] = shape[0];
    places = places + reshape(cast(call[2], DType::kInt64), per_entry);
  }
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    places = binary(Op::kRemainder, places, scalar_like(places, static_cast<double>(size)));
  }
  places = element_positions(leading(cache.shape(), axis + 1),
                             expand(places, leading(shape, axis + 1)), axis);
  return reshape(scatter(Op::kScatter, rows_through(cache, axis), reshape(places, {places.size()}),
                         rows_through(call[1], axis), 0),
                 cache.shape());
}

Value reverse_sequences(const Call& call) {
  const Value x = call[0];
  const int64_t time_axis = call.integer("time_axis", 0);
  if (x.rank() < 2 || time_axis < 0 || time_axis > 1 ||
      call.integer("batch_axis", 1) != 1 - time_axis) {
    throw InputError("time and batch must be the first two axes of {}", to_string(x.shape()));
  }
  const Value step = positions(call.program, x.shape()[time_axis], time_axis, 2);
  const Value length =
      unsqueeze(reshape(cast(call[1], DType::kInt64), {x.shape()[1 - time_axis]}), time_axis);
  const Value source = where(less(step, length), length - 1 - step, step);
  const Value rows = element_positions(leading(x.shape(), 2), source, time_axis);
  return reshape(gather(rows_through(x, 1), rows, 0), x.shape());
}

Value triangle(const Call& call) {
  const Value x = call[0];
  const Value column = positions(call.program, x.dimension(-1), 1, 2);
  const Value row = positions(call.program, x.dimension(-2), 0, 2);
  const Value diagonal = call.optional(1) ? row + reshape(call[1], {}) : row;
  return zero_unless(call.node.flag("upper", true) ? binary(Op::kLessEqual, diagonal, column)
                                                   : binary(Op::kLessEqual, column, diagonal),
                     x);
}

Value identity_matrix(const Call& call) {
  if (call[0].rank() != 2) {
    throw InputError("expected a matrix, got {}", to_string(call[0].shape()));
  }
  const Value column = positions(call.program, call[0].dimension(1), 1, 2);
  const Value row = positions(call.program, call[0].dimension(0), 0, 2);
  return cast(equal(row + static_cast<double>(call.integer("k", 0)), column),
              call.dtype("dtype", call[0].dtype()));
}

Value one_hot(const Call& call) {
  const Value indices = cast(call[0], DType::kInt64);
  const int64_t depth = call.whole_number(1);
  if (depth < 0 || depth > kMaxOneHotDepth) {
    throw InputError("the depth {} is not from 0 to {}", depth, kMaxOneHotDepth);
  }
  const int64_t axis = normalize_axis(call.integer("axis", -1), indices.rank() + 1);
  const Value negative = less(indices, scalar_like(indices, 0));
  const Value wrapped =
      call.opset < 11 ? indices : where(negative, indices + static_cast<double>(depth), indices);
  const Value values = reshape(call[2], {2});
  return where(
      equal(unsqueeze(wrapped, axis), positions(call.program, depth, axis, indices.rank() + 1)),
      narrow(values, 0, 1, 1), narrow(values, 0, 0, 1));
}

Value label_encoder(const Call& call) {
  const auto list = [&](const std::string& attribute) {
    const auto* data = call.node.find<TensorSourcePtr>(attribute);
    if (data == nullptr) throw InputError("only a map from int64 to int64 is supported");
    return call.program.constant(*data);
  };
  return lookup(call[0], list("keys_int64s"), list("values_int64s"),
                call.integer("default_int64", -1));
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules["Gather"] = [](const Call& call) {
    return gather(call[0], call[1], call.integer("axis", 0));
  };
  rules["GatherElements"] = [](const Call& call) {
    return gather_elements(call[0], call[1], call.integer("axis", 0));
  };
  rules["GatherND"] = [](const Call& call) {
    const RowSelection selection = select_rows(call[0], call[1], call.integer("batch_dims", 0));
    return gather(selection.rows, selection.indices, 0);
  };
  rules["ScatterElements"] = rules["Scatter"] = [](const Call& call) {
    const Value data = call[0];
    return scatter_rows(call, {reshape(data, {data.size()}),
                               element_positions(data.shape(), call[1], call.integer("axis", 0))});
  };
  rules["ScatterND"] = [](const Call& call) {
    return scatter_rows(call, select_rows(call[0], call[1], 0));
  };
  rules["TensorScatter"] = scatter_into_cache;
  rules["ReverseSequence"] = reverse_sequences;
  rules["Trilu"] = triangle;
  rules["EyeLike"] = identity_matrix;
  rules["OneHot"] = one_hot;
  rules[std::string(kLabelEncoderOp)] = label_encoder;
}

}  // namespace shoal::lowering
