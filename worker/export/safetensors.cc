#include "worker/export/safetensors.h"

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "worker/graph/dynamic_table.h"
#include "worker/import/safetensors/type_name.h"

namespace shoal {

void export_safetensors(const Graph& graph, const Path& path) {
  std::vector<Initializer> tensors = graph.initializers;
  for (const auto& [table, keys] : dynamic_table_keys(graph)) {
    tensors.push_back({table + ".keys", keys});
  }
  // The format allows no gaps, so only this order keeps every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const Initializer& tensor) { return size_of(tensor.data->dtype()); });
  nlohmann::json header = {{"__metadata__", graph.metadata}};
  uint64_t offset = 0;
  for (const auto& [name, data, mark, notes] : tensors) {
    header[name] = {{"dtype", safetensors_type_name(data->dtype())},
                    {"shape", data->shape()},
                    {"data_offsets", {offset, offset + data->byte_size()}}};
    offset += data->byte_size();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.append(-text.size() % 8, ' ');
  const uint64_t length = text.size();

  AtomicFile out(path);
  out.file().write(std::as_bytes(std::span(&length, 1)));
  out.file().write(text);
  for (const Initializer& tensor : tensors) {
    tensor.data->for_each_chunk(
        [&](int64_t, const Tensor& rows) { out.file().write(rows.bytes()); });
  }
  out.commit();
}

}  // namespace shoal
