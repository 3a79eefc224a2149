#include "trainer/data/formats/array_files.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "trainer/data/format.h"
#include "trainer/data/formats/text_stream.h"
#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr std::string_view kFeatureWords[] = {"x", "images", "image", "features", "inputs", "data"};

constexpr std::pair<char, DType> kIdxTypes[] = {{0x08, DType::kUint8},   {0x09, DType::kInt8},
                                                {0x0b, DType::kInt16},   {0x0c, DType::kInt32},
                                                {0x0d, DType::kFloat32}, {0x0e, DType::kFloat64}};

struct Word {
  size_t at;
  std::string_view text;
};

// Where the first of `words` that a name has stands in it, between characters that are not letters.
std::optional<Word> find_word(const Path& path, std::span<const std::string_view> words) {
  const std::string name = lower_case(path.filename().string());
  const auto is_letter = [&](size_t at) {
    return at < name.size() && name[at] >= 'a' && name[at] <= 'z';
  };
  for (const std::string_view word : words) {
    for (size_t at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
      if (!is_letter(at - 1) && !is_letter(at + word.size())) return Word{at, word};
    }
  }
  return std::nullopt;
}

// The file of that name, compressed like `like` or in any other way.
std::optional<Path> existing_variant(const Path& path, const std::string& like) {
  for (const std::string_view ending : {std::string_view(like), {""}, {".gz"}, {".zst"}}) {
    Path variant = path;
    variant += ending;
    std::error_code unreadable;
    if (std::filesystem::is_regular_file(variant, unreadable)) return variant;
  }
  return std::nullopt;
}

// A file's bytes in pieces of any size.
class ByteReader {
 public:
  explicit ByteReader(const Path& path) : stream_(path) {}

  std::string_view peek() {
    if (used_ == piece_.size()) {
      piece_.clear();
      used_ = 0;
      stream_.read_into(piece_);
    }
    return std::string_view(piece_).substr(used_);
  }

  uint64_t read(void* out, uint64_t bytes) {
    const std::string_view some = peek().substr(0, bytes);
    std::memcpy(out, some.data(), some.size());
    used_ += some.size();
    return some.size();
  }

 private:
  TextStream stream_;
  std::string piece_;
  size_t used_ = 0;
};

std::optional<DType> idx_type(std::string_view start) {
  if (start.size() < 4 || start[0] != 0 || start[1] != 0 || start[3] == 0) return std::nullopt;
  for (const auto& [code, dtype] : kIdxTypes) {
    if (code == start[2]) return dtype;
  }
  return std::nullopt;
}

// Two zeros, the type, the rank, and each dimension in four bytes, big-endian like the elements.
ArrayHeader read_idx_header(ByteReader& bytes, const Path& path) {
  const std::optional<DType> dtype = idx_type(bytes.peek());
  if (!dtype) throw InputError("{} is neither an npy nor an IDX file", path.string());
  const auto number = [&] {
    int64_t value = 0;
    for (int i = 0; i < 4; ++i) {
      uint8_t byte = 0;
      if (bytes.read(&byte, 1) == 0) throw InputError("{} is truncated", path.string());
      value = value << 8 | byte;
    }
    return value;
  };
  ArrayHeader header{.dtype = *dtype,
                     .item_bytes = static_cast<int64_t>(size_of(*dtype)),
                     .shape = Shape(number() & 0xff),
                     .big_endian = size_of(*dtype) > 1};
  std::ranges::generate(header.shape, number);
  return header;
}

}  // namespace

bool is_array_file(const Path& path) {
  const std::string extension = extensions_of(path).format;
  if (extension == ".npy" || extension.starts_with(".idx")) return true;
  return extension.empty() &&
         lower_case(path.filename().string()).find("-ubyte") != std::string::npos;
}

bool is_label_array(const Path& path) {
  if (!is_array_file(path) || !find_word(path, kLabelWords)) return false;
  // "data" also starts names such as data_y.npy.
  return find_word(path, kFeatureWords).value_or(Word{0, "data"}).text == "data";
}

std::string array_word(const Path& path) {
  const auto word =
      is_label_array(path) ? find_word(path, kLabelWords) : find_word(path, kFeatureWords);
  return std::string(word ? word->text : "x");
}

std::optional<Path> label_array_of(const Path& path) {
  if (!is_array_file(path) || is_label_array(path)) return std::nullopt;
  const std::optional<Word> word = find_word(path, kFeatureWords);
  if (!word) return std::nullopt;
  const std::string compression = extensions_of(path).compression;
  const std::string name = (compression.empty() ? path.filename() : path.stem()).string();
  std::string rest = name.substr(word->at + word->text.size());
  // An IDX file's name gives its rank.
  if (const size_t idx = rest.find("idx"); idx != std::string::npos && idx + 3 < rest.size() &&
                                           std::isdigit(static_cast<uint8_t>(rest[idx + 3])) != 0) {
    rest[idx + 3] = '1';
  }
  for (const std::string_view label_word : kLabelWords) {
    std::string capital(label_word);
    capital[0] = static_cast<char>(std::toupper(capital[0]));
    for (const std::string_view spelling : {label_word, std::string_view(capital)}) {
      const Path other =
          path.parent_path() / fmt::format("{}{}{}", name.substr(0, word->at), spelling, rest);
      if (auto found = existing_variant(other, compression)) return found;
    }
  }
  return std::nullopt;
}

ArrayReader open_array_file(const Path& path) {
  const auto bytes = std::make_shared<ByteReader>(path);
  const auto read = [bytes](void* out, uint64_t size) { return bytes->read(out, size); };
  if (bytes->peek().starts_with(kNpyMagic)) return {path.string(), read};
  return {path.string(), read, read_idx_header(*bytes, path)};
}

bool starts_as_array(std::string_view start) {
  return start.starts_with(kNpyMagic) || idx_type(start).has_value();
}

}  // namespace shoal::data
