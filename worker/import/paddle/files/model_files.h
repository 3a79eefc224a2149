#pragma once

#include "worker/import/paddle/program.h"

namespace shoal::paddle {

// Reads a ProgramDesc or a PIR program, given its file or its folder, and finds its parameters,
// which stay in their files. If there are no such files, the parameters throw when they are read.
// `listing`, if not null, gains the ops. Throws InputError.
ProgramDesc read_model(const Path& path, std::vector<SourceOp>* listing);

// What reading the first such parameter among the graph's weights would say, if there is one.
std::optional<std::string> find_missing_weights(const Graph& graph);

}  // namespace shoal::paddle
