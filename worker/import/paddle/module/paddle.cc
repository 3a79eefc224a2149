#include "worker/import/paddle/files/model_files.h"
#include "worker/import/paddle/translate.h"

extern "C" [[gnu::visibility("default")]] void shoal_import_paddle(
    const shoal::Path& path, const shoal::ImportOptions& options, shoal::Graph& graph) {
  using namespace shoal::paddle;
  graph = translate(read_model(path, options.listing), standard_rules(), options);
  if (options.warnings == nullptr) return;
  if (const auto complaint = find_missing_weights(graph)) options.warnings->push_back(*complaint);
}
