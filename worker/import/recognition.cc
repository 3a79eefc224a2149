#include "worker/import/recognition.h"

#include <algorithm>
#include <array>

#include "common/error.h"

namespace shoal {
namespace {

using namespace std::string_view_literals;

std::string first_bytes(const Path& path) {
  const File file = File::open(path);
  std::string bytes(std::min<uint64_t>(file.size(), 4096), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

// What follows the tag and the length of a protobuf message's first field.
std::string_view first_payload(std::string_view bytes) {
  size_t end = 1;
  while (end < bytes.size() && (bytes[end] & 0x80) != 0) ++end;
  return bytes.substr(std::min(end + 1, bytes.size()));
}

// Block 0, whose parent is -1.
bool starts_program_desc(std::string_view bytes) {
  return bytes.starts_with('\x0a') && first_payload(bytes).starts_with("\x08\x00\x10\xff"sv);
}

// A 16-bit meta_version and the converter's version, which is text or blank. Or a 64-bit count, of
// blocks, parameters or a name's letters, unless it is the size of a safetensors header.
bool starts_naive_buffer(std::string_view bytes) {
  if (bytes.size() < 8) return false;
  const size_t nonzero = bytes.find_first_not_of('\0', 2);
  if (bytes[1] == '\0' && static_cast<uint8_t>(bytes[0]) < 8) {
    if ((nonzero >= 18 && nonzero < 22) || (bytes[2] > ' ' && bytes[2] <= '~')) return true;
  }
  return nonzero >= 8 && !bytes.starts_with("\0\0"sv) && !bytes.substr(8).starts_with("{\"");
}

// An ONNX model starts with its IR version, 3 or more, and a SavedModel with its schema's, 1.
bool starts_tensorflow_message(std::string_view bytes) {
  if (bytes.starts_with("\x08\x01\x12")) return true;
  if (bytes.starts_with('\x0a')) return true;
  // A MetaGraph with no header, whose first field is its graph.
  return bytes.starts_with('\x12') && first_payload(bytes).starts_with('\x0a');
}

// From the first character that is neither blank, nor a comment, nor a byte-order mark.
std::string_view first_word(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with('#')) return text;
    text.remove_prefix(std::min(text.find('\n'), text.size()));
  }
}

ModelFormat format_of_file(const Path& path) {
  const std::string bytes = first_bytes(path);
  const std::string_view text = first_word(bytes);
  constexpr auto kTensorFlowFields = std::to_array<std::string_view>(
      {"node", "library", "version", "meta_", "graph_def", "saved_model_schema_version"});
  if (bytes.starts_with("\x89HDF") || bytes.starts_with("PK\x03\x04")) {
    throw InputError(
        "{} is an HDF5 or zip file, as Keras and PyTorch save. Export the model first: with "
        "Keras's model.export, or torch.onnx.export",
        path.string());
  }
  if (starts_naive_buffer(bytes)) return ModelFormat::kPaddleLite;
  if (starts_program_desc(bytes)) return ModelFormat::kPaddle;
  if (text.starts_with('{') && first_word(text.substr(1)).starts_with('"')) {
    return ModelFormat::kPaddle;
  }
  if (starts_tensorflow_message(bytes) ||
      std::ranges::any_of(kTensorFlowFields, [&](auto field) { return text.starts_with(field); })) {
    return ModelFormat::kTensorFlow;
  }
  return ModelFormat::kOnnx;
}

std::optional<ModelFormat> format_of_folder(const Path& folder) {
  std::optional<ModelFormat>
      fallback;  // A .nb file often lies beside the model that it was made of.
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const Path name = entry.path().filename();
    const Path extension = name.extension();
    if (name == "saved_model.pb" || name == "saved_model.pbtxt" || extension == ".meta") {
      return ModelFormat::kTensorFlow;
    }
    if (extension == ".nb") fallback = ModelFormat::kPaddleLite;
    if (name == "__model__" || extension == ".pdmodel" || extension == ".pdiparams") {
      return ModelFormat::kPaddle;
    }
    if (entry.is_regular_file(unreadable) && (name == "model" || extension == ".json")) {
      const std::string bytes = first_bytes(entry.path());
      if (starts_program_desc(bytes) || bytes.find("\"base_code\"") != std::string::npos) {
        return ModelFormat::kPaddle;
      }
    }
  }
  return fallback;
}

}  // namespace

std::optional<ModelFormat> recognize_model(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::is_directory(path, unreadable) ? format_of_folder(path)
                                                         : format_of_file(path);
}

}  // namespace shoal
