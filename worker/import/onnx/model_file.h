#pragma once

#include <onnx/onnx_pb.h>

#include <optional>

#include "common/file.h"

namespace shoal::onnx_import {

struct ByteRange {
  uint64_t offset;
  uint64_t size;
};

// A ModelProto whose initializers' raw bytes were left in the file.
struct ModelFile {
  onnx::ModelProto model;
  std::vector<std::optional<ByteRange>> raw_data;  // For each initializer.
};

// Throws InputError for a file that is truncated or not a model.
ModelFile read_model_file(const File& file);

inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

// As Node::op has it.
inline std::string qualified_op(const std::string& domain, const std::string& type) {
  return is_default_domain(domain) ? type : domain + "." + type;
}

}  // namespace shoal::onnx_import
