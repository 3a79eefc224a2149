#include "worker/import/paddle/files/model_files.h"

#include <fmt/ranges.h>

#include "common/mapped_file.h"
#include "worker/import/paddle/files/pir_ops.h"
#include "worker/import/paddle/files/program_file.h"

namespace shoal::paddle {
namespace {

using Declarations = std::map<std::string, const Variable*>;

class MissingWeight final : public TensorSource {
 public:
  MissingWeight(const Variable& declared, std::string complaint)
      : TensorSource(*declared.dtype, *declared.shape), complaint_(std::move(complaint)) {}

  const std::string& complaint() const { return complaint_; }

  Tensor load() const override { throw InputError("{}", complaint_); }
  void read_rows(int64_t /*first_row*/, std::span<std::byte> /*out*/) const override { load(); }

 private:
  std::string complaint_;
};

bool is_present(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable);
}

bool is_pir_file(const Path& path) {
  const File file = File::open(path);
  return MappedFile(file).bytes().substr(0, 4096).find("\"base_code\"") != std::string_view::npos;
}

Path program_in(const Path& folder) {
  std::map<Path, Path> by_stem;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const Path& path = entry.path();
    if (!is_present(path)) continue;
    if (path.extension() == ".json" && is_pir_file(path)) {
      by_stem[path.stem()] = path;
    } else if (path.extension() == ".pdmodel" || path.filename() == "__model__" ||
               path.filename() == "model") {
      by_stem.try_emplace(path.stem(), path);
    }
  }
  if (by_stem.size() != 1) {
    throw InputError("{} holds {} Paddle programs (__model__, .pdmodel or .json); name one file",
                     folder.string(), by_stem.size());
  }
  return by_stem.begin()->second;
}

// A file of stored tensors, read one after another.
class TensorRecords {
 public:
  explicit TensorRecords(const Path& path)
      : file_(std::make_shared<File>(File::open(path))),
        mapping_(*file_),
        reader_(mapping_.bytes(), path.string()) {}

  TensorSourcePtr next(const std::string& name, const Variable& declared) {
    const std::string what = fmt::format("parameter '{}'", name);
    if (reader_.read<uint32_t>(what) != 0) reader_.fail(what + " has an unknown version");
    for (auto levels = reader_.read<uint64_t>(what); levels > 0; --levels) {
      reader_.bytes(reader_.read<uint64_t>(what), "the LoD of " + what);
    }
    if (reader_.read<uint32_t>(what) != 0) reader_.fail(what + " has an unknown version");
    auto [dtype, shape] = read_tensor_type(reader_);
    const auto fits = [](int64_t wanted, int64_t size) {
      return size >= 0 && (wanted < 0 || wanted == size);
    };
    // Paddle stores a tensor that was never filled as float32.
    if (shape == Shape{0}) dtype = *declared.dtype;
    if (dtype != declared.dtype || !std::ranges::equal(*declared.shape, shape, fits)) {
      throw InputError(
          "{} does not belong to this program: {} is declared {} {}, but stored as {} {}",
          file_->path().string(), what, *declared.dtype, to_string(*declared.shape), dtype,
          to_string(shape));
    }
    const uint64_t offset = reader_.offset();
    reader_.bytes(element_count(shape) * size_of(dtype), what);
    return in_file(file_, offset, dtype, std::move(shape));
  }

  void finish() const {
    if (reader_.remaining() > 0) {
      reader_.fail(fmt::format("{} bytes follow the last parameter that the program declares",
                               reader_.remaining()));
    }
  }

 private:
  std::shared_ptr<const File> file_;
  MappedFile mapping_;
  ByteReader reader_;
};

// Sorted by name, as a combined file is.
Declarations parameters_of(const ProgramDesc& program) {
  Declarations parameters;
  for (const Block& block : program.blocks) {
    for (const auto& [name, variable] : block.variables) {
      if (!variable.is_persistable) continue;
      if (!variable.dtype || !variable.shape) {
        throw InputError("{}: parameter '{}' has an unsupported type", program.source, name);
      }
      parameters.try_emplace(name, &variable);
    }
  }
  return parameters;
}

// A name from the program must not lead out of its folder.
bool stays_inside(const Path& name) {
  return name.is_relative() && std::ranges::find(name, "..") == name.end();
}

std::optional<Path> combined_file(const Path& program) {
  Path own = Path(program).replace_extension(".pdiparams");
  if (is_present(own)) return own;
  for (const char* name : {"__params__", "params", "weights", "__variables__"}) {
    if (is_present(program.parent_path() / name)) return program.parent_path() / name;
  }
  return std::nullopt;
}

void find_parameters(const Path& path, ProgramDesc& program) {
  const Declarations parameters = parameters_of(program);
  const Path folder = path.parent_path();
  if (const std::optional<Path> combined = combined_file(path); combined && !parameters.empty()) {
    TensorRecords records(*combined);
    for (const auto& [name, declared] : parameters)
      program.parameters[name] = records.next(name, *declared);
    return records.finish();
  }
  for (const auto& [name, declared] : parameters) {
    if (stays_inside(name) && is_present(folder / name)) {
      TensorRecords records(folder / name);
      program.parameters[name] = records.next(name, *declared);
      records.finish();
    } else if (std::ranges::all_of(*declared->shape, [](int64_t size) { return size >= 0; })) {
      program.parameters[name] = std::make_shared<MissingWeight>(
          *declared,
          fmt::format("{}: the weights are missing: beside it is neither {} nor a file '{}'",
                      program.source, path.filename().replace_extension(".pdiparams").string(),
                      name));
    }
  }
}

}  // namespace

ProgramDesc read_model(const Path& path, std::vector<SourceOp>* listing) {
  std::error_code unreadable;
  const Path program_path =
      std::filesystem::is_directory(path, unreadable) ? program_in(path) : path;
  const File file = File::open(program_path);
  if (file.size() > kMaxProgramBytes) {
    throw InputError("{} passes the limit of {} MiB for a Paddle program", program_path.string(),
                     kMaxProgramBytes >> 20);
  }
  const MappedFile mapping(file);
  const std::string_view bytes = mapping.bytes();
  // The first field of a ProgramDesc starts with a line feed, and has the index of block 0 in it.
  const bool is_text =
      !bytes.starts_with('\n') || bytes.substr(0, 16).find('\0') == std::string_view::npos;
  ProgramDesc program = (is_text ? parse_pir : parse_program_desc)(bytes, program_path.string());
  if (listing != nullptr) list_ops(program, *listing);
  if (is_text) adapt_pir_ops(program);
  find_parameters(program_path, program);
  return program;
}

std::optional<std::string> find_missing_weights(const Graph& graph) {
  for (const Initializer& weight : graph.initializers) {
    const auto* missing = dynamic_cast<const MissingWeight*>(weight.data.get());
    if (missing != nullptr) return missing->complaint();
  }
  return std::nullopt;
}

}  // namespace shoal::paddle
