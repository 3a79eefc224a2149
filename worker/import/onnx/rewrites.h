#pragma once

#include <functional>

#include "worker/graph/graph.h"

namespace shoal::onnx_import {

// Older models are rewritten to this one.
inline constexpr int64_t kOldestOpset = 7;

// Gives a name like its argument that no value has.
using FreshName = std::function<std::string(const std::string&)>;

// Appends `node`, or its equal in the forms that lowering knows. `model` has the file's opset and
// producer. Throws InputError for an old op that has no such equal.
void append_current_form(Node node, const Graph& model, std::vector<Node>& nodes,
                         const FreshName& fresh);

// Whether the same node computes different things in the two opsets.
bool differs_between(std::string_view op, int64_t opset, int64_t other_opset);

}  // namespace shoal::onnx_import
