#include <cmath>

#include "worker/lower/all_rules.h"
#include "worker/program/host_op.h"

// Ops that pool regions of an image. The work depends on the regions, so they run on the host.

namespace shoal::lowering {
namespace {

// An element of an image's plane or of one of its axes, and its share in an output.
struct RegionTap {
  int64_t place;
  float weight;
};
using RegionTaps = std::vector<RegionTap>;

struct RegionPooling {
  Shape bins;
  float scale = 1;
  int64_t samples = 0;  // Along each axis of a bin. 0: about one for each pixel.
  bool is_max = false;
  bool is_half_pixel = false;
  bool interpolates = true;  // Otherwise bins are whole pixels, as in MaxRoiPool.

  // Along an axis of `size` pixels, for the region from `begin` to `end`.
  RegionTaps taps(float begin, float end, int64_t size, int64_t bin, int64_t bin_count) const {
    constexpr float kLongest = 1 << 16;
    begin = begin * scale - (is_half_pixel ? 0.5F : 0);
    end = end * scale - (is_half_pixel ? 0.5F : 0);
    if (!(std::abs(begin) < kLongest && std::abs(end) < kLongest)) {
      throw InputError("a region from {} to {} lies too far outside the image", begin, end);
    }
    const auto count = static_cast<float>(bin_count);
    const auto index = static_cast<float>(bin);
    if (!interpolates) {
      const float width = std::max(std::round(end) - std::round(begin) + 1, 1.0F) / count;
      return whole_pixels(std::round(begin) + std::floor(index * width),
                          std::round(begin) + std::ceil((index + 1) * width), size);
    }
    const float width = (is_half_pixel ? end - begin : std::max(end - begin, 1.0F)) / count;
    return sampled(begin + index * width, width, size);
  }

 private:
  static RegionTaps whole_pixels(float begin, float end, int64_t size) {
    RegionTaps found;
    const int64_t stop = std::min(static_cast<int64_t>(end), size);
    for (auto i = static_cast<int64_t>(std::max(begin, 0.0F)); i < stop; ++i) {
      found.push_back({i, 1});
    }
    return found;
  }

  RegionTaps sampled(float begin, float width, int64_t size) const {
    const int64_t count = samples > 0 ? samples : static_cast<int64_t>(std::ceil(width));
    const float share = is_max ? 1 : 1 / static_cast<float>(count);
    const auto length = static_cast<float>(size);
    RegionTaps found;
    for (int64_t i = 0; i < count; ++i) {
      const float at = begin + (static_cast<float>(i) + 0.5F) * width / static_cast<float>(count);
      if (at < -1 || at > length) {
        // All samples outside are zeros, so one stands for them.
        if (found.empty() || found.back().weight != 0) found.push_back({0, 0});
        continue;
      }
      const float inside = std::clamp(at, 0.0F, length - 1);
      const auto low = static_cast<int64_t>(inside);
      const float past = inside - static_cast<float>(low);
      found.push_back({low, (1 - past) * share});
      found.push_back({std::min(low + 1, size - 1), past * share});
    }
    return found;
  }
};

// Takes the image, the regions and their batch indices. Calls `visit(output, input, weight)` for
// every term of every output.
template <typename Visit>
void for_each_region_term(const RegionPooling& pooling, std::span<const Tensor> in, Visit visit) {
  const Shape& shape = in[0].shape();
  const auto image = in[0].values<const float>();
  const int64_t bins = element_count(pooling.bins);
  for (int64_t region = 0; region < in[2].size(); ++region) {
    const auto box = in[1].values<const float>().subspan(region * 4, 4);
    const int64_t batch = in[2].values<const int64_t>()[region];
    if (batch < 0 || batch >= shape[0]) throw InputError("there is no image {}", batch);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const int64_t across = pooling.bins[1];
      const RegionTaps rows = pooling.taps(box[1], box[3], shape[2], bin / across, pooling.bins[0]);
      const RegionTaps columns = pooling.taps(box[0], box[2], shape[3], bin % across, across);
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        const int64_t output = (region * shape[1] + channel) * bins + bin;
        const int64_t plane = (batch * shape[1] + channel) * shape[2];
        std::optional<RegionTap> best;
        for (const RegionTap& row : rows) {
          for (const RegionTap& column : columns) {
            const RegionTap tap{(plane + row.place) * shape[3] + column.place,
                                row.weight * column.weight};
            if (!pooling.is_max) {
              visit(output, tap.place, tap.weight);
            } else if (!best || image[tap.place] * tap.weight > image[best->place] * best->weight) {
              best = tap;
            }
          }
        }
        if (best) visit(output, best->place, best->weight);
      }
    }
  }
}

Value pool_regions(const Call& call, const RegionPooling& pooling, Value regions, Value batches) {
  constexpr int64_t kMostSamples = 1024;
  const Value x = cast(call[0], DType::kFloat32);
  if (x.rank() != 4 || x.dimension(2) == 0 || x.dimension(3) == 0 || pooling.bins.size() != 2 ||
      regions.shape() != Shape{batches.size(), 4} || pooling.samples > kMostSamples) {
    throw InputError("regions {} with bins {} do not fit input {}", to_string(regions.shape()),
                     to_string(pooling.bins), to_string(x.shape()));
  }
  const auto forward = [pooling](std::span<const Tensor> in, const Tensor& result) {
    const auto image = in[0].values<const float>();
    const auto out = result.values<float>();
    std::ranges::fill(out, 0);
    for_each_region_term(pooling, in, [&](int64_t output, int64_t input, float weight) {
      out[output] += image[input] * weight;
    });
  };
  const auto backward = [pooling](std::span<const Tensor> in, const Tensor& result) {
    const auto gradient = in[3].values<const float>();
    const auto out = result.values<float>();
    std::ranges::fill(out, 0);
    for_each_region_term(pooling, in, [&](int64_t output, int64_t input, float weight) {
      out[input] += gradient[output] * weight;
    });
  };
  const auto gradient = [backward, name = call.node.op](Value y, Value g, size_t index) {
    if (index != 0) return Value();
    return on_host({name + "Gradient", backward}, {y.operand(0), y.operand(1), y.operand(2), g},
                   DType::kFloat32, y.operand(0).shape());
  };
  return cast(
      on_host({call.node.op, forward, gradient},
              {x, cast(regions, DType::kFloat32), cast(batches, DType::kInt64)}, DType::kFloat32,
              {batches.size(), x.dimension(1), pooling.bins[0], pooling.bins[1]}),
      call[0].dtype());
}

Value roi_align(const Call& call) {
  const std::string origin =
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  return pool_regions(call,
                      {.bins = {call.integer("output_height", 1), call.integer("output_width", 1)},
                       .scale = call.node.get("spatial_scale", 1.0F),
                       .samples = call.integer("sampling_ratio", 0),
                       .is_max = call.choice("mode", {"avg", "max"}) == "max",
                       .is_half_pixel = call.opset >= 16 && origin == "half_pixel"},
                      call[1], call[2]);
}

Value max_roi_pool(const Call& call) {
  return pool_regions(call,
                      {.bins = call.node.require<Shape>("pooled_shape"),
                       .scale = call.node.get("spatial_scale", 1.0F),
                       .is_max = true,
                       .interpolates = false},
                      narrow(call[1], 1, 1, 4), narrow(call[1], 1, 0, 1));
}

}  // namespace

void add_region_rules(Rules& rules) {
  rules["RoiAlign"] = roi_align;
  rules["MaxRoiPool"] = max_roi_pool;
}

}  // namespace shoal::lowering
