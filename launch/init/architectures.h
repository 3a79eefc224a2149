#pragma once

#include <optional>

#include "launch/init/input_plan.h"
#include "launch/init/target.h"
#include "worker/graph/graph.h"

namespace shoal::init {

enum class Architecture { kLogistic, kDeepFm, kDcn, kDlrm };

// Takes the usual spellings, such as "lr", "DeepFM" and "dcn-v2".
std::optional<Architecture> parse_architecture(std::string_view name);
// Such as "DCN-v2". fmt prints an Architecture with it.
std::string_view format_as(Architecture architecture);

// An untrained model, sized for so many rows. The loss reads its first output.
Graph make_model(Architecture architecture, const std::vector<InputPlan>& inputs,
                 const Target& target, int64_t rows, uint64_t seed);

}  // namespace shoal::init
