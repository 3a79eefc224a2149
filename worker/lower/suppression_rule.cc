#include <array>
#include <cmath>

#include "worker/lower/all_rules.h"
#include "worker/program/host_op.h"

// How much work each box takes depends on the data, so it runs on the host.

namespace shoal::lowering {
namespace {

struct DetectedBox {
  std::array<float, 2> low;
  std::array<float, 2> high;

  DetectedBox(std::span<const float> numbers, bool is_centred) {
    for (size_t i = 0; i < 2; ++i) {
      const float a = numbers[i];
      const float b = numbers[i + 2];
      low[i] = is_centred ? a - b / 2 : std::min(a, b);
      high[i] = is_centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  // Intersection over union.
  float overlap(const DetectedBox& other) const {
    float shared = 1;
    for (size_t i = 0; i < 2; ++i) {
      shared *= std::max(std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]), 0.0F);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

// Takes boxes, scores and the two thresholds. Writes rows of batch, class and box, and then -1.
void suppress_boxes(std::span<const Tensor> in, const Tensor& result, int64_t limit,
                    bool is_centred) {
  const int64_t classes = in[1].shape()[1];
  const int64_t count = in[1].shape()[2];
  const float most_overlap = in[2].values<const float>()[0];
  const float least_score = in[3].values<const float>()[0];
  std::ranges::fill(result.values<int64_t>(), -1);
  auto out = result.values<int64_t>().begin();
  for (int64_t list = 0; list < in[1].size() / count; ++list) {
    const auto scores = in[1].values<const float>().subspan(list * count, count);
    const auto boxes = in[0].values<const float>().subspan(list / classes * count * 4);
    Axes order = axis_range(0, count);
    std::erase_if(order, [&](int64_t i) {
      return std::isnan(scores[i]) || (scores[i] <= least_score && !std::isnan(least_score));
    });
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
    std::vector<DetectedBox> kept;
    for (const int64_t index : order) {
      if (std::ssize(kept) == limit) break;
      const DetectedBox box(boxes.subspan(index * 4, 4), is_centred);
      if (std::ranges::any_of(kept, [&](const auto& it) { return box.overlap(it) > most_overlap; }))
        continue;
      kept.push_back(box);
      out = std::ranges::copy(std::array{list / classes, list % classes, index}, out).out;
    }
  }
}

Value non_max_suppression(const Call& call) {
  const Value boxes = cast(call[0], DType::kFloat32);
  const Value scores = cast(call[1], DType::kFloat32);
  if (scores.rank() != 3 || boxes.shape() != Shape{scores.shape()[0], scores.shape()[2], 4}) {
    throw InputError("boxes {} do not fit scores {}", to_string(boxes.shape()),
                     to_string(scores.shape()));
  }
  const int64_t asked = call.optional(2) ? call.whole_number(2) : 0;
  const int64_t limit = std::clamp<int64_t>(asked, 0, scores.shape()[2]);
  const auto threshold = [&](size_t index, double fallback) {
    return call.optional(index) ? cast(reshape(call[index], {}), DType::kFloat32)
                                : scalar_like(scores, fallback);
  };
  const auto compute = [limit, is_centred = call.node.flag("center_point_box")](
                           std::span<const Tensor> in, const Tensor& result) {
    suppress_boxes(in, result, limit, is_centred);
  };
  const Value rows = on_host({"NonMaxSuppression", compute},
                             {boxes, scores, threshold(3, 0), threshold(4, std::nan(""))},
                             DType::kInt64, {scores.shape()[0] * scores.shape()[1] * limit, 3});
  const Value found = sum_all(cast(is_positive(narrow(rows, 1, 0, 1) + 1), DType::kInt64));
  return narrow(rows, 0, 0, call.content(found).to_vector<int64_t>()[0]);
}

}  // namespace

void add_suppression_rule(Rules& rules) { rules["NonMaxSuppression"] = non_max_suppression; }

}  // namespace shoal::lowering
