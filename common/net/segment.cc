#include "common/net/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

namespace shoal::net {

std::shared_ptr<Segment> Segment::create(size_t bytes) {
  // The limit on files applies, and passing it would raise a fatal signal.
  rlimit file_size{};
  if (::getrlimit(RLIMIT_FSIZE, &file_size) != 0 || bytes > file_size.rlim_cur) return nullptr;
  Descriptor file(::memfd_create("shoal", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ::fchmod(file.get(), S_IRUSR | S_IWUSR) != 0 ||
      ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return nullptr;
  }
  std::shared_ptr<Segment> segment = map(file, Access::kWrite);
  if (segment) segment->file_ = std::move(file);
  return segment;
}

std::shared_ptr<Segment> Segment::map(const Descriptor& file, Access access) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0)
    return nullptr;
  const auto size = static_cast<size_t>(status.st_size);
  const int protection = access == Access::kWrite ? PROT_READ | PROT_WRITE : PROT_READ;
  void* memory = ::mmap(nullptr, size, protection, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return nullptr;
  return std::shared_ptr<Segment>(new Segment({static_cast<std::byte*>(memory), size}));
}

Segment::~Segment() { ::munmap(bytes_.data(), bytes_.size()); }

void Segment::discard() { ::madvise(bytes_.data(), bytes_.size(), MADV_REMOVE); }

}  // namespace shoal::net
