#include "common/npz/archive.h"

#include <zip.h>

#include <algorithm>

#include "common/error.h"

namespace shoal {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

NpzArchive::NpzArchive(const Path& path) : path_(path) {
  const File file = File::open(path);
  stream_ = std::fopen(path.c_str(), "rbe");
  if (stream_ == nullptr) throw IoError("cannot read {}: {}", path.string(), last_system_error());
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_filep_create(stream_, 0, ZIP_LENGTH_TO_END, &error);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive == nullptr) {
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    zip_source_free(source);
    std::string start(std::min<uint64_t>(file.size(), kNpyMagic.size()), '\0');
    file.read_at(0, std::as_writable_bytes(std::span(start)));
    if (start == kNpyMagic) {
      throw InputError("{} is a single .npy array; save it with numpy.savez", path.string());
    }
    throw InputError("{} is truncated or is not an npz file ({})", path.string(), cause);
  }
  zip_.reset(archive, zip_discard);

  for (int64_t entry = 0; entry < zip_get_num_entries(archive, 0); ++entry) {
    const char* const stored_name = zip_get_name(archive, entry, 0);
    const std::string_view name = stored_name != nullptr ? stored_name : "";
    if (!name.ends_with(kSuffix)) continue;
    names_.emplace_back(name.substr(0, name.size() - kSuffix.size()));
    entries_.push_back(entry);
  }
  if (names_.empty() && zip_get_num_entries(archive, 0) > 0) {
    throw InputError("{} is a zip file, but not an npz file: it has no arrays", path.string());
  }
}

ArrayReader NpzArchive::open(const std::string& name) const {
  const auto count = std::ranges::count(names_, name);
  if (count != 1) throw InputError("{} has {} arrays named '{}'", path_.string(), count, name);
  const uint64_t index = entries_[std::ranges::find(names_, name) - names_.begin()];
  const std::string place = fmt::format("{}, array '{}'", path_.string(), name);
  zip_t* const zip = zip_.get();
  zip_stat_t status;
  zip_file_t* const file =
      zip_stat_index(zip, index, 0, &status) == 0 ? zip_fopen_index(zip, index, 0) : nullptr;
  if (file == nullptr) throw InputError("{}: {}", place, zip_strerror(zip));
  const std::shared_ptr<zip_file_t> entry(file, zip_fclose);

  // libzip compares the checksum when a read meets the end.
  ArrayReader array(place, [place, entry](void* out, uint64_t bytes) {
    const int64_t read = zip_fread(entry.get(), out, bytes);
    if (read < 0) throw InputError("{} is damaged: {}", place, zip_file_strerror(entry.get()));
    return static_cast<uint64_t>(read);
  });
  const ArrayHeader& header = array.header();
  const uint64_t bytes = element_count(header.shape) * header.stored_item_bytes();
  if (status.size != array.header_bytes() + bytes) {
    throw InputError("{} is truncated or damaged: shape {} takes {} bytes, but it has {}", place,
                     to_string(header.shape), bytes, status.size - array.header_bytes());
  }
  // libzip has no call for an entry's offset, but it does not read ahead in a stored one.
  if (status.comp_method == ZIP_CM_STORE) array.set_offset(::ftello(stream_));
  return array;
}

}  // namespace shoal
