#include "worker/import/paddle/lite/weight_coding.h"

#include <array>
#include <cmath>

namespace shoal::paddle {
namespace {

constexpr auto kInt8Ops = std::to_array<Int8Op>({
    {"conv2d", "Input", "Filter", "Output"},
    {"depthwise_conv2d", "Input", "Filter", "Output"},
    {"conv2d_transpose", "Input", "Filter", "Output"},
    {"depthwise_conv2d_transpose", "Input", "Filter", "Output"},
    {"fc", "Input", "W", "Out"},
    {"mul", "X", "Y", "Out"},
    {"matmul", "X", "Y", "Out"},
    {"matmul_v2", "X", "Y", "Out"},
});

std::vector<double> floats_of(const Op& op, std::string_view attribute) {
  if (const auto* one = op.find<double>(attribute)) return {*one};
  const auto* list = op.find<std::vector<double>>(attribute);
  return list != nullptr ? *list : std::vector<double>{};
}

// The scale that an element has.
class ChannelIndex {
 public:
  ChannelIndex(const WeightScales& weight, const Shape& shape)
      : count_(std::ssize(weight.scales)),
        run_(count_ == 1 ? 1 : element_count(std::span(shape).subspan(weight.axis + 1))) {}

  int64_t operator()(int64_t element) const { return element / run_ % count_; }

 private:
  int64_t count_;
  int64_t run_;
};

class DecodedWeight final : public TensorSource {
 public:
  DecodedWeight(TensorSourcePtr stored, WeightScales weight)
      : TensorSource(DType::kFloat32, stored->shape()),
        stored_(std::move(stored)),
        weight_(std::move(weight)) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    const std::span values(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float));
    const Tensor stored(stored_->dtype(), {std::ssize(values)});
    stored_->read_rows(first_row, stored.bytes());
    convert_elements(stored.dtype(), stored.bytes().data(), dtype(), out.data(), stored.size());
    const ChannelIndex channel(weight_, shape());
    const auto first = static_cast<int64_t>(first_row * row_bytes() / sizeof(float));
    for (int64_t i = 0; i < stored.size(); ++i) values[i] *= weight_.scales[channel(first + i)];
  }

 private:
  TensorSourcePtr stored_;
  WeightScales weight_;
};

WeightScales fitted_scales(const Op& op, const Shape& shape, const std::vector<double>& scales) {
  // The axis of the output channels, which a transposed depthwise filter has first again.
  const bool is_first = shape.size() < 2 || op.type == "conv2d" || op.type == "depthwise_conv2d" ||
                        (shape.size() == 4 && shape[1] == 1);
  WeightScales weight{{scales.begin(), scales.end()}, is_first ? 0 : 1};
  if (shape.size() == 4 && !is_first && std::ssize(scales) != shape[1]) weight.axis = 0;
  if (scales.size() != 1 && (shape.empty() || std::ssize(scales) != shape[weight.axis])) {
    throw InputError("has the shape {}, but {} scales", to_string(shape), scales.size());
  }
  if (!std::ranges::all_of(scales, [](double it) { return std::isfinite(it); })) {
    throw InputError("has a scale that is not finite");
  }
  return weight;
}

std::optional<WeightScales> scales_in_op(const Op& op, const Slot& slot,
                                         const StoredParameter& parameter) {
  const DType dtype = parameter.data->dtype();
  if (dtype != DType::kInt8 && dtype != DType::kInt16) return std::nullopt;
  std::vector<double> scales = floats_of(op, parameter.name + std::string(kScalesSuffix));
  const Int8Op* int8_op = find_int8_op(op.type);
  const bool feeds_int8_kernel =
      scales.empty() && int8_op != nullptr && slot.name == int8_op->weight;
  if (feeds_int8_kernel) scales = slot_scales(op, slot.name);
  if (scales.empty()) return std::nullopt;
  WeightScales weight = fitted_scales(op, parameter.data->shape(), scales);
  weight.feeds_int8_kernel = feeds_int8_kernel;
  return weight;
}

void renew_scales(WeightScales& weight, const Tensor& before, const Tensor& after, float largest) {
  const ChannelIndex channel(weight, after.shape());
  const std::span old_values = before.values<const float>();
  const std::span values = after.values<const float>();
  std::vector<float> peaks(weight.scales.size());
  std::vector<bool> has_changed(peaks.size());
  for (int64_t i = 0; i < after.size(); ++i) {
    peaks[channel(i)] = std::max(peaks[channel(i)], std::abs(values[i]));
    if (values[i] != old_values[i]) has_changed[channel(i)] = true;
  }
  for (size_t i = 0; i < peaks.size(); ++i) {
    if (has_changed[i]) weight.scales[i] = peaks[i] / largest;
  }
}

}  // namespace

const Int8Op* find_int8_op(std::string_view type) {
  const auto* found = std::ranges::find(kInt8Ops, type, &Int8Op::type);
  return found != kInt8Ops.end() ? found : nullptr;
}

std::vector<double> slot_scales(const Op& op, std::string_view slot) {
  std::vector<double> scales = floats_of(op, fmt::format("{}0_scale", slot));
  const Int8Op* int8_op = find_int8_op(op.type);
  if (!scales.empty() || int8_op == nullptr) return scales;
  // Before version 2.7 they were named after their roles.
  if (slot == int8_op->weight) return floats_of(op, "weight_scale");
  return floats_of(op, slot == int8_op->input ? "input_scale" : "output_scale");
}

std::string parameter_behind(const std::string& variable) {
  return variable.substr(0, variable.find("/target_trans"));
}

QuantizedWeights find_quantized_weights(const StoredModel& model) {
  std::map<std::string, const StoredParameter*> parameters;
  for (const StoredParameter& parameter : model.parameters) parameters[parameter.name] = &parameter;
  QuantizedWeights quantized;
  const auto add = [&](const Op& op, const Slot& slot, const std::string& name) {
    if (!parameters.contains(name)) return;
    try {
      const std::optional<WeightScales> weight = scales_in_op(op, slot, *parameters.at(name));
      if (weight && quantized.try_emplace(name, *weight).first->second != *weight) {
        throw InputError("has other scales in an earlier op");
      }
    } catch (const InputError& error) {
      throw InputError("{}: the quantised weight '{}' of {} {}", model.program.source, name,
                       op.type, error.what());
    }
  };
  for (const Block& block : model.program.blocks) {
    for (const Op& op : block.ops) {
      for (const Slot& slot : op.inputs) {
        for (const std::string& variable : slot.values) add(op, slot, parameter_behind(variable));
      }
    }
  }
  return quantized;
}

TensorSourcePtr decoded_weight(const StoredParameter& parameter,
                               const QuantizedWeights& quantized) {
  if (const auto found = quantized.find(parameter.name); found != quantized.end()) {
    return std::make_shared<DecodedWeight>(parameter.data, found->second);
  }
  if (!is_half(parameter.data->dtype())) return parameter.data;
  return std::make_shared<DecodedWeight>(parameter.data, WeightScales{{1}});
}

Tensor encoded_weight(const StoredParameter& parameter, const Tensor& values,
                      QuantizedWeights& quantized) {
  const DType dtype = parameter.data->dtype();
  if (values.dtype() == dtype) return values;
  const Tensor before = decoded_weight(parameter, quantized)->load();
  if (std::ranges::equal(before.bytes(), values.bytes())) return parameter.data->load();
  const auto found = quantized.find(parameter.name);
  const Tensor rounded =
      found == quantized.end() ? values.cast(dtype).cast(values.dtype()) : values.clone();
  const std::span numbers = rounded.values<float>();
  if (!std::ranges::all_of(numbers, [](float it) { return std::isfinite(it); })) {
    throw InputError("'{}' holds a value that {} cannot store", parameter.name, dtype);
  }
  if (found == quantized.end()) return values.cast(dtype);
  WeightScales& weight = found->second;
  if (!weight.feeds_int8_kernel) {
    renew_scales(weight, before, values, dtype == DType::kInt8 ? INT8_MAX : INT16_MAX);
  }
  const ChannelIndex channel(weight, values.shape());
  for (int64_t i = 0; i < rounded.size(); ++i) {
    const float scale = weight.scales[channel(i)];
    numbers[i] = scale == 0 ? 0 : std::round(numbers[i] * (1 / scale));
  }
  return rounded.cast(dtype);  // This saturates.
}

}  // namespace shoal::paddle
