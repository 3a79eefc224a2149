#pragma once

#include "launch/init/input_plan.h"
#include "launch/init/target.h"
#include "worker/graph/graph.h"

namespace shoal::init {

// The output of the user's model that a loss should read. Warns if that is a guess. Throws
// InputError if none will do.
std::string choose_output(const Graph& model, const Log& log);

// Whether the model's only output is itself a loss.
bool computes_its_loss(const Graph& model);

// The input that such a model takes its labels from, if it has one.
std::optional<InputPlan> find_label_input(const Graph& model, const LabelTally& labels);

// The target for `model`'s only output, whose width has a say in the loss. Throws InputError if no
// loss joins the two.
Target fit_target(const Graph& model, const std::vector<InputPlan>& inputs,
                  const LabelTally& labels, TargetChoices choices, const Log& log);

// Of amounts that are far from what an untrained model gives.
void warn_of_label_scale(const Target& target, const Log& log);

}  // namespace shoal::init
