#include "worker/serve/scoring/request_inputs.h"

#include <fmt/ranges.h>

#include <ranges>

namespace shoal::serve {
namespace {

bool has_declared_form(const WireTensor& tensor, const ValueInfo& input) {
  const auto fits = [](const Dimension& declared, int64_t size) {
    return declared.size < 0 || declared.size == size;
  };
  return tensor.datatype == input.dtype &&
         (!input.dimensions || std::ranges::equal(*input.dimensions, tensor.shape, fits));
}

// Then both readings of a ready tensor are the same.
bool changes_nothing(const FeatureSpec& spec) {
  return spec.transform == Transform::kNone && !spec.missing && !spec.clip && !spec.split;
}

// It refers to the tensor's bytes.
Column column_of(const WireTensor& tensor) {
  Shape shape = tensor.shape.empty() ? Shape{1} : tensor.shape;
  if (!tensor.datatype) return {std::move(shape), tensor.texts(), nullptr};
  const Tensor numbers = tensor.numbers().reshaped(std::move(shape));
  return Column(is_half(numbers.dtype()) ? numbers.cast(DType::kFloat32) : numbers);
}

}  // namespace

InputMaker::InputMaker(std::vector<ValueInfo> inputs, const Recipe& recipe)
    : inputs_(std::move(inputs)), columns_(recipe.columns()) {
  for (const Feature& feature : recipe.features()) {
    recipes_[feature.input.name] = recipe.restricted_to({feature.input.name});
  }
  for (const ValueInfo& input : inputs_) known_names_.insert(input.name);
  known_names_.insert(columns_.begin(), columns_.end());
  // A row that is copied from the training data has them.
  for (const std::string& column : recipe.label_columns()) known_names_.insert(column);
}

InputMaker::Given InputMaker::by_name(const InferRequest& request) const {
  Given given;
  for (const WireTensor& tensor : request.inputs) {
    if (!known_names_.contains(tensor.name)) {
      throw InputError("the model has no input '{:.100}'; it takes {}{}{}", tensor.name,
                       fmt::join(std::views::transform(inputs_, &ValueInfo::name), ", "),
                       columns_.empty() ? "" : ", or the columns ", fmt::join(columns_, ", "));
    }
    if (!given.emplace(tensor.name, &tensor).second) {
      throw InputError("input '{}' is given twice", tensor.name);
    }
  }
  return given;
}

InputMaker::Forms InputMaker::forms_of(const Given& given, const ValueInfo& input) const {
  const auto ready = given.find(input.name);
  Forms forms{.is_ready = ready != given.end() && has_declared_form(*ready->second, input)};
  const auto recipe = recipes_.find(input.name);
  if (recipe == recipes_.end()) return forms;
  forms.is_raw = std::ranges::all_of(recipe->second.features()[0].raw_columns(),
                                     [&](auto& it) { return given.contains(it); });
  return forms;
}

bool InputMaker::is_given(const InferRequest& request, const std::string& input) const {
  const Given given = by_name(request);
  return given.contains(input) ||
         forms_of(given, *std::ranges::find(inputs_, input, &ValueInfo::name)).is_raw;
}

// One raw column says that the doubtful ones are raw too. One ready tensor says nothing: callers
// who pack their numbers still send their ids as they are.
Reading InputMaker::choose_reading(const Given& given, const std::vector<ValueInfo>& needed) const {
  bool has_raw = false;
  const ValueInfo* doubtful = nullptr;
  for (const ValueInfo& input : needed) {
    const auto recipe = recipes_.find(input.name);
    if (recipe == recipes_.end()) continue;
    const auto [is_raw, is_ready] = forms_of(given, input);
    if (!is_raw && !is_ready) refuse_missing(given, input);
    if (is_raw != is_ready) {
      has_raw |= is_raw;
    } else if (!changes_nothing(recipe->second.features()[0].spec)) {
      doubtful = &input;
    }
  }
  if (doubtful == nullptr) return Reading::kReady;
  if (has_raw) return Reading::kRaw;
  throw InputError(
      "'{}' could be a raw column or an input that is transformed already: set the request's "
      "parameter \"raw\" to true or false",
      doubtful->name);
}

Tensor InputMaker::transform(const Given& given, const std::string& input) const {
  const Recipe& recipe = recipes_.find(input)->second;
  Columns columns;
  for (const std::string& name : recipe.features()[0].raw_columns()) {
    columns.emplace(name, column_of(*given.at(name)));
  }
  try {
    return recipe.apply(columns).begin()->second;
  } catch (const RowError& error) {
    throw InputError("row {}: {}", error.row(), error.what());
  }
}

void InputMaker::refuse_missing(const Given& given, const ValueInfo& input) const {
  if (const auto found = given.find(input.name); found != given.end()) {
    throw InputError("input '{}' is {} {}, but the model takes {} {}", input.name,
                     datatype_name(found->second->datatype), to_string(found->second->shape),
                     datatype_name(input.dtype), describe_shape(input));
  }
  if (const auto recipe = recipes_.find(input.name); recipe != recipes_.end()) {
    for (const std::string& column : recipe->second.columns()) {
      if (given.contains(column) || column == input.name) continue;
      throw InputError(
          "the request has neither the column '{}' nor the input '{}' that is made of it", column,
          input.name);
    }
  }
  throw InputError("the request lacks the input '{}'", input.name);
}

NamedTensors InputMaker::make(const InferRequest& request,
                              const std::vector<ValueInfo>& needed) const {
  const Given given = by_name(request);
  const Reading reading =
      request.reading == Reading::kUnsaid ? choose_reading(given, needed) : request.reading;
  NamedTensors inputs;
  for (const ValueInfo& input : needed) {
    const auto [is_raw, is_ready] = forms_of(given, input);
    if (is_raw && (reading == Reading::kRaw || (!is_ready && request.reading != Reading::kReady))) {
      inputs[input.name] = transform(given, input.name);
    } else if (is_ready) {
      inputs[input.name] = given.at(input.name)->numbers();
    } else {
      refuse_missing(given, input);
    }
  }
  return inputs;
}

}  // namespace shoal::serve
