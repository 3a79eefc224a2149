#include "trainer/model/losses.h"

#include "worker/program/math.h"

namespace shoal {
namespace {

Value element_losses(Loss loss, Value output, Value labels) {
  if (loss == Loss::kGraph) return output;
  if (loss == Loss::kCrossEntropy) {
    return -gather_elements(log_softmax(output, 1), unsqueeze(labels, 1), 1);
  }
  labels = reshape(labels, output.shape());
  if (loss == Loss::kBinaryCrossEntropy) return unary(Op::kSoftplus, output) - output * labels;
  const Value error = output - labels;
  if (loss == Loss::kMse) return error * error;
  const Value distance = unary(Op::kAbs, error);
  if (loss == Loss::kMae) return distance;
  return where(less(distance, scalar_like(distance, 1)), error * error * 0.5, distance - 0.5);
}

}  // namespace

LabelType label_type(Loss loss, const Graph& graph, const BatchProbe& probe) {
  const ValueInfo& output = graph.outputs[0];
  const auto fail = [&](std::string_view need) {
    return InputError("{}: output '{}' is {} {}, but train.loss needs {}", graph.source,
                      output.name, output.dtype, describe_shape(output), need);
  };
  if (output.dtype != DType::kFloat32) throw fail("float32");
  if (loss == Loss::kGraph && (probe.output_is_scalar || probe.output_row)) return {};
  if (!probe.output_row || element_count(*probe.output_row) == 0) {
    throw fail(
        "the batch as its first dimension, and as no other; an output that is itself the "
        "loss must be a scalar, with loss = \"graph\"");
  }
  if (loss == Loss::kCrossEntropy) {
    if (probe.output_row->size() != 1 || probe.output_row->front() < 2) {
      throw fail("[batch, classes] with at least two classes");
    }
    return {.kind = LabelKind::kClass, .classes = probe.output_row->front()};
  }
  return {loss == Loss::kBinaryCrossEntropy ? LabelKind::kBinary : LabelKind::kReal,
          element_count(*probe.output_row)};
}

Value total_loss(Loss loss, Value output, Value labels, int64_t rows) {
  const Value losses = element_losses(loss, output, labels);
  return sum_all(losses) * (static_cast<double>(rows) / static_cast<double>(losses.size()));
}

}  // namespace shoal
