#pragma once

#include "worker/import/onnx/tensors.h"

namespace shoal::onnx_import {

// Throws InputError for indices that do not fit. The zeros take no memory until they are read.
TensorSourcePtr read_sparse(const onnx::SparseTensorProto& proto, TensorReader& tensors);

}  // namespace shoal::onnx_import
