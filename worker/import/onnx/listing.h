#pragma once

#include "worker/import/model.h"
#include "worker/import/onnx/model_file.h"

namespace shoal::onnx_import {

// Every node as the file has it, with its inputs and outputs named by position.
void list_ops(const onnx::ModelProto& model, std::vector<SourceOp>& listing);

}  // namespace shoal::onnx_import
