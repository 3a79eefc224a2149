#include "launch/init/model_output.h"

#include "trainer/model/batch_probe.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

// A name that says "logit" wins, and one that says "probability" loses.
int likeness_to_logits(const ValueInfo* output) {
  const std::string name = lower_case(output->name);
  return name.find("logit") != name.npos ? 1 : name.find("prob") != name.npos ? -1 : 0;
}

int64_t output_width(const Graph& model, const std::vector<InputPlan>& inputs) {
  std::vector<ModelInput> known = model_inputs(model);
  for (ModelInput& input : known) {
    input.shape = std::ranges::find(inputs, input.name, &InputPlan::name)->row_shape;
  }
  const ValueInfo& output = model.outputs[0];
  const std::optional<Shape> row = probe_batch(model, known).outputs.at(output.name).row;
  if (row) return element_count(*row);
  throw InputError(
      "{}: output '{}' has no value for each row. If it is itself the loss, write the job by hand, "
      "with loss = \"graph\"",
      model.source, output.name);
}

}  // namespace

std::string choose_output(const Graph& model, const Log& log) {
  std::vector<const ValueInfo*> floats;
  for (const ValueInfo& output : model.outputs) {
    if (output.dtype == DType::kFloat32) floats.push_back(&output);
  }
  if (floats.empty()) throw InputError("{} has no float32 output for a loss to read", model.source);
  const ValueInfo* best = std::ranges::max(floats, {}, likeness_to_logits);
  if (std::ranges::count(floats, likeness_to_logits(best), likeness_to_logits) > 1) {
    log.warn("the model has the outputs {}; the job guesses that the loss reads '{}'",
             some_of(model.output_names()), best->name);
  }
  return best->name;
}

Target fit_target(const Graph& model, const std::vector<InputPlan>& inputs,
                  const LabelTally& labels, TargetChoices choices, const Log& log) {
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
