#pragma once

#include <map>

#include "common/tensor_source.h"
#include "worker/import/onnx/model_file.h"

namespace shoal::onnx_import {

// Throws InputError for a type that Shoal has no tensors of.
DType read_dtype(int32_t element_type);

// Turns a model's TensorProtos into sources, keeping each file that they lie in open once.
class TensorReader {
 public:
  explicit TensorReader(std::shared_ptr<const File> model) : model_(std::move(model)) {}

  // Throws InputError when the data are missing or do not fill the shape.
  TensorSourcePtr read(const onnx::TensorProto& tensor, std::optional<ByteRange> raw_data = {});

 private:
  TensorSourcePtr read_external(const onnx::TensorProto& tensor, DType dtype, const Shape& shape);

  std::shared_ptr<const File> model_;
  std::map<std::string, std::shared_ptr<const File>> external_files_;
};

}  // namespace shoal::onnx_import
