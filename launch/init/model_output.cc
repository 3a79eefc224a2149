#include "launch/init/model_output.h"

#include "trainer/model/batch_probe.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

bool is_called(const ValueInfo& value, std::string_view word) {
  return lower_case(value.name).find(word) != std::string::npos;
}

bool is_loss(const ValueInfo& output) {
  return (output.dimensions && output.dimensions->empty()) ||
         std::ranges::count(words_of(output.name), "loss") > 0;
}

// Logits come before the model's own loss, as they also give metrics.
int merit_of(const ValueInfo* output) {
  if (is_loss(*output)) return is_called(*output, "loss") ? 1 : -2;
  return is_called(*output, "logit") ? 2 : is_called(*output, "prob") ? -1 : 0;
}

int64_t output_width(const Graph& model, const std::vector<InputPlan>& inputs) {
  std::vector<ModelInput> known = model_inputs(model);
  for (ModelInput& input : known) {
    input.shape = std::ranges::find(inputs, input.name, &InputPlan::name)->row_shape;
  }
  const ValueInfo& output = model.outputs[0];
  const std::optional<Shape> row = probe_batch(model, known).outputs.at(output.name).row;
  if (row) return element_count(*row);
  throw InputError("{}: output '{}' has no value for each row; choose another with --model-output",
                   model.source, output.name);
}

}  // namespace

std::string choose_output(const Graph& model, const Log& log) {
  std::vector<const ValueInfo*> floats;
  for (const ValueInfo& output : model.outputs) {
    if (output.dtype == DType::kFloat32) floats.push_back(&output);
  }
  if (floats.empty()) throw InputError("{} has no float32 output for a loss to read", model.source);
  const ValueInfo* best = std::ranges::max(floats, {}, merit_of);
  if (std::ranges::count(floats, merit_of(best), merit_of) > 1) {
    log.warn(
        "the model has the outputs {}; the job guesses that the loss reads '{}', and "
        "--model-output chooses another",
        some_of(model.output_names()), best->name);
  }
  if (is_called(*best, "prob")) {
    log.warn(
        "output '{}' sounds like probabilities, but losses for classes take logits; --model-output "
        "chooses another",
        best->name);
  }
  return best->name;
}

bool computes_its_loss(const Graph& model) { return is_loss(model.outputs[0]); }

std::optional<InputPlan> find_label_input(const Graph& model, const LabelTally& labels) {
  if (!computes_its_loss(model)) return std::nullopt;
  const auto input = std::ranges::find_if(model.inputs, [&](const ValueInfo& it) {
    return is_called(it, "label") || is_called(it, "target") || lower_case(it.name) == "y" ||
           lower_case(it.name) == lower_case(labels.columns[0]);
  });
  if (input == model.inputs.end()) return std::nullopt;
  if (labels.words > 0 || labels.rows_with_gaps > 0) {
    throw InputError("{} computes its own loss, so input '{}' needs a number in every row of {}",
                     model.source, input->name, some_of(labels.columns));
  }
  return InputPlan{
      input->name, {.columns = labels.columns}, "The label, for the model's own loss."};
}

void warn_of_label_scale(const Target& target, const Log& log) {
  constexpr double kFar = 100;
  const double size = std::hypot(target.center, target.spread);
  if (target.task != Task::kRegression || (size < kFar && size > 1 / kFar)) return;
  log.warn(
      "the labels have mean {:.3g} and deviation {:.3g}, but an untrained model gives numbers of "
      "about 1 and may never get there; unless yours is trained or scales its output, rescale the "
      "labels, or leave out --model for a model that does",
      target.center, target.spread);
}

Target fit_target(const Graph& model, const std::vector<InputPlan>& inputs,
                  const LabelTally& labels, TargetChoices choices, const Log& log) {
  if (computes_its_loss(model)) {
    if (choices.positive || !choices.loss.empty()) {
      throw InputError("{} computes its own loss, so --loss and --positive do not apply",
                       model.source);
    }
    return {.task = Task::kOwnLoss, .loss = "graph", .reason = "the model computes its own loss"};
  }
  const int64_t width = output_width(model, inputs);
  const bool is_free = choices.loss.empty() && !choices.positive;
  if (is_free && width > 1 && labels.width == 1 && labels.numbers.are_integers) {
    choices.loss = "cross_entropy";
  }
  Target target = choose_target(labels, choices, log);
  if (is_free && width == 1 && target.task == Task::kClasses && labels.words == 0) {
    target = choose_target(labels, {.loss = "mse"}, log);
  }
  const NumberSummary& numbers = labels.numbers;
  if (target.task == Task::kClasses && target.outputs < width) {
    // The data need not show every class that the model has.
    if (labels.words == 0 && numbers.low >= 0 && numbers.high < static_cast<double>(width)) {
      target.classes.clear();
      target.outputs = width;
    }
  }
  if (target.outputs == width) return target;
  throw InputError("{}: output '{}' has {} {} a row, but the label needs {}: {}", model.source,
                   model.outputs[0].name, width, width == 1 ? "value" : "values", target.outputs,
                   target.reason);
}

}  // namespace shoal::init
