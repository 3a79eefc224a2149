#include "common/dtype.h"

namespace shoal {

std::string_view format_as(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::kFloat32: return "float32";
    case DType::kUint8: return "uint8";
    case DType::kInt8: return "int8";
    case DType::kUint16: return "uint16";
    case DType::kInt16: return "int16";
    case DType::kInt32: return "int32";
    case DType::kInt64: return "int64";
    case DType::kBool: return "bool";
    case DType::kFloat64: return "float64";
    case DType::kUint32: return "uint32";
    case DType::kUint64: return "uint64";
  }  // clang-format on
  return "unknown";
}

}  // namespace shoal
