#include "worker/import/safetensors/import.h"

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/half.h"
#include "worker/import/safetensors/type_name.h"

namespace shoal {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // As in the format's own library.

class WidenedHalves final : public TensorSource {
 public:
  WidenedHalves(HalfFormat format, TensorSourcePtr halves)
      : TensorSource(DType::kFloat32, halves->shape()),
        format_(format),
        halves_(std::move(halves)) {}

  void read_rows(int64_t first_row, std::span<std::byte> out) const override {
    std::vector<uint16_t> halves(out.size() / sizeof(float));
    halves_->read_rows(first_row, std::as_writable_bytes(std::span(halves)));
    from_half(format_, halves, {reinterpret_cast<float*>(out.data()), halves.size()});
  }

 private:
  HalfFormat format_;
  TensorSourcePtr halves_;
};

DType stored_type(const std::string& name) {
  if (name == "F16" || name == "BF16") return DType::kUint16;
  for (int number = 0; number <= static_cast<int>(DType::kUint64); ++number) {
    const std::optional<DType> dtype = dtype_from_number(number);
    if (dtype && safetensors_type_name(*dtype) == name) return *dtype;
  }
  throw InputError("its type {} is not supported", name);
}

Shape whole_numbers(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const nlohmann::json& item) {
        return item.is_number_unsigned() && item.get<int64_t>() >= 0;
      })) {
    throw InputError("it needs \"{}\", a list of whole numbers", key);
  }
  return list->get<Shape>();
}

struct StoredTensor {
  uint64_t begin;  // In the file.
  uint64_t end;
  Initializer tensor;
};

StoredTensor read_entry(const std::shared_ptr<const File>& file, uint64_t data_offset,
                        const std::string& name, const nlohmann::json& entry) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) throw InputError("it has no type");
  const auto type = entry["dtype"].get<std::string>();
  const Shape offsets = whole_numbers(entry, "data_offsets");
  if (offsets.size() != 2) throw InputError("it needs two offsets");
  const uint64_t begin = data_offset + offsets[0];
  TensorSourcePtr data = in_file(file, begin, stored_type(type), whole_numbers(entry, "shape"));
  const uint64_t bytes = data->byte_size();
  if (!std::cmp_equal(offsets[1] - offsets[0], bytes)) {
    throw InputError("{} {} takes {} bytes, but its offsets are {} and {}", type,
                     to_string(data->shape()), bytes, offsets[0], offsets[1]);
  }
  if (type.ends_with("F16")) {
    data = std::make_shared<WidenedHalves>(
        type == "F16" ? HalfFormat::kFloat16 : HalfFormat::kBfloat16, data);
  }
  return {begin, begin + bytes, {name, data}};
}

// The format allows neither gaps nor overlaps.
void require_tiling(std::vector<StoredTensor> stored, uint64_t offset, const File& file) {
  std::ranges::sort(stored, {}, [](const StoredTensor& it) { return std::pair(it.begin, it.end); });
  for (const auto& [begin, end, tensor] : stored) {
    if (begin != offset) {
      throw InputError("{}: tensor '{}' starts at byte {}, but what precedes it ends at {}",
                       file.path().string(), tensor.name, begin, offset);
    }
    offset = end;
  }
  if (offset != file.size()) {
    throw InputError("{} has {} bytes, but its tensors end at {}", file.path().string(),
                     file.size(), offset);
  }
}

std::string read_header_text(const File& file) {
  uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > std::min(kMaxHeaderBytes, file.size() - sizeof(length))) {
    throw InputError("{} is truncated or not a safetensors file: it claims a header of {} bytes",
                     file.path().string(), length);
  }
  std::string text(length, '\0');
  file.read_at(sizeof(length), std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace

Graph import_safetensors(const Path& path) {
  const auto file = std::make_shared<const File>(File::open(path));
  Graph graph{.source = path.string()};
  const std::string text = read_header_text(*file);
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) {
    throw InputError("{} is not a safetensors file: its header is not a JSON object", graph.source);
  }
  const uint64_t data_offset = sizeof(uint64_t) + text.size();
  std::vector<StoredTensor> stored;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string()) graph.metadata[key] = value.get<std::string>();
      }
      continue;
    }
    try {
      stored.push_back(read_entry(file, data_offset, name, entry));
    } catch (const InputError& error) {
      throw InputError("cannot read tensor '{}' of {}: {}", name, graph.source, error.what());
    }
    graph.initializers.push_back(stored.back().tensor);
  }
  require_tiling(std::move(stored), data_offset, *file);
  return graph;
}

}  // namespace shoal
