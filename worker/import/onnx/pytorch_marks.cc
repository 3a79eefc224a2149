#include "worker/import/onnx/pytorch_marks.h"

#include <set>

namespace shoal::onnx_import {
namespace {

// Has a line for each parameter of the module, such as "p_w: PARAMETER target='w'".
constexpr std::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
// The values that a tensor was computed from, such as "['w', 'val_3']".
constexpr std::string_view kFoldedFromKey = "pkg.onnxscript.optimizer.folded_from";

using Metadata = std::map<std::string_view, std::string_view>;

template <typename Proto>
void add_metadata(const Proto& proto, Metadata& metadata) {
  for (const auto& entry : proto.metadata_props()) metadata[entry.key()] = entry.value();
}

// The text between each `opening`, which ends in a quote, and the next quote.
std::set<std::string_view> quoted_after(std::string_view text, std::string_view opening) {
  std::set<std::string_view> found;
  for (size_t start = 0; (start = text.find(opening)) != std::string_view::npos;) {
    text.remove_prefix(start + opening.size());
    const std::string_view name = text.substr(0, text.find('\''));
    found.insert(name);
    text.remove_prefix(std::min(name.size() + 1, text.size()));
  }
  return found;
}

}  // namespace

void read_pytorch_marks(const onnx::GraphProto& proto, Graph& graph) {
  Metadata whole;
  add_metadata(proto, whole);
  const std::set<std::string_view> parameters =
      quoted_after(whole[kSignatureKey], "PARAMETER target='");
  std::map<std::string_view, Metadata> by_value;
  for (const auto& value : proto.value_info()) add_metadata(value, by_value[value.name()]);
  for (const auto& value : proto.input()) add_metadata(value, by_value[value.name()]);
  for (const auto& tensor : proto.initializer()) add_metadata(tensor, by_value[tensor.name()]);

  std::set<std::string_view> lost = parameters;
  for (Initializer& initializer : graph.initializers) {
    const std::string_view name = initializer.name;
    const std::string_view kind = by_value[name][kMarkMetadataKey];
    std::set<std::string_view> sources = quoted_after(by_value[name][kFoldedFromKey], "'");
    // Folding a batch norm keeps the weight's name, and gives a convolution "WEIGHT_bias".
    sources.insert({name, name.substr(0, name.rfind("_bias"))});
    std::erase_if(sources, [&](std::string_view source) { return !parameters.contains(source); });
    lost.erase(name);
    for (const auto& [key, value] : by_value[name]) {
      if (key.starts_with("shoal.")) initializer.notes.emplace(key, value);
    }
    if (!kind.empty()) {
      initializer.mark = kind == "PARAMETER" ? InitializerMark::kParameter
                         : kind == "BUFFER"  ? InitializerMark::kBuffer
                                             : InitializerMark::kConstant;
    } else if (!parameters.empty()) {
      initializer.mark = sources.empty() ? InitializerMark::kConstant : InitializerMark::kFolded;
    }
  }
  graph.lost_parameters.assign(lost.begin(), lost.end());
}

}  // namespace shoal::onnx_import
