#include "trainer/report/event_file.h"

#include <absl/crc/crc32c.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <bit>
#include <chrono>
#include <cstring>
#include <ranges>

#include "common/error.h"
#include "shoal_proto/tensorboard.pb.h"

namespace shoal::reporting {
namespace {

// Between the two stand the seconds since 1970. Readers take the files in the order of their names.
constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".shoal";

// A record is its event's size and the event, each followed by a checksum.
constexpr size_t kHeadBytes = sizeof(uint64_t) + sizeof(uint32_t);
constexpr size_t kFramingBytes = kHeadBytes + sizeof(uint32_t);

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename Integer>
std::string bytes_of(Integer value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string with_checksum(const std::string& bytes) {
  constexpr uint32_t kMask = 0xa282ead8;
  return bytes + bytes_of(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + kMask);
}

std::string record_of(tensorboard::Event event, int64_t step) {
  event.set_wall_time(seconds_since_1970());
  event.set_step(step);
  const std::string bytes = event.SerializeAsString();
  return with_checksum(bytes_of<uint64_t>(bytes.size())) + with_checksum(bytes);
}

std::map<int64_t, Path> own_files(const Path& folder) {
  std::map<int64_t, Path> by_time;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    std::string_view digits = name;
    int64_t time = 0;
    if (absl::ConsumePrefix(&digits, kPrefix) && absl::ConsumeSuffix(&digits, kSuffix) &&
        absl::SimpleAtoi(digits, &time)) {
      by_time[time] = entry.path();
    }
  }
  return by_time;
}

// Returns whether any scalars are left. The file stays, since a TensorBoard may be reading it.
bool cut_after(const Path& file, int64_t step, bool keeps_evaluation) {
  const std::string content = read_file(file);
  std::string_view rest = content;
  bool has_scalars = false;
  for (tensorboard::Event event; rest.size() >= kFramingBytes;) {
    uint64_t size = 0;
    std::memcpy(&size, rest.data(), sizeof(size));
    if (size == 0 || size > rest.size() - kFramingBytes) break;
    if (!event.ParseFromString(rest.substr(kHeadBytes, size))) break;
    if (event.scalars().scalar_size() > 0) {
      const bool is_kept =
          keeps_evaluation || event.scalars().scalar(0).tag().starts_with("train/");
      if (event.step() > step || (event.step() == step && !is_kept)) break;
      has_scalars = true;
    }
    rest.remove_prefix(size + kFramingBytes);
  }
  if (!rest.empty()) std::filesystem::resize_file(file, content.size() - rest.size());
  return has_scalars;
}

File next_file(const Path& folder, int64_t step, bool keeps_evaluation) try {
  make_directories(folder);
  const std::map<int64_t, Path> earlier = own_files(folder);
  for (const auto& [time, file] : std::views::reverse(earlier)) {
    if (cut_after(file, step, keeps_evaluation)) break;
  }
  auto time = static_cast<int64_t>(seconds_since_1970());
  if (!earlier.empty()) time = std::max(time, earlier.rbegin()->first + 1);
  return File::append(folder / fmt::format("{}{}{}", kPrefix, time, kSuffix));
} catch (const std::filesystem::filesystem_error& error) {
  throw IoError("cannot write {}: {}", error.path1().string(), error.code().message());
}

}  // namespace

EventFile::EventFile(const Path& folder, int64_t step, bool keeps_evaluation)
    : file_(next_file(folder, step, keeps_evaluation)) {
  tensorboard::Event version;
  version.set_file_version("brain.Event:2");
  // For a TensorBoard that has already read what was cut.
  tensorboard::Event start;
  start.mutable_session()->set_status(tensorboard::Session::START);
  file_.write(record_of(std::move(version), 0) + record_of(std::move(start), step + 1));
}

void EventFile::add(int64_t step, std::string_view split,
                    const std::map<std::string, double>& values) {
  tensorboard::Event event;
  for (const auto& [name, value] : values) {
    tensorboard::Scalars::Scalar& scalar = *event.mutable_scalars()->add_scalar();
    scalar.set_tag(fmt::format("{}/{}", split, name));
    scalar.set_value(static_cast<float>(value));
  }
  file_.write(record_of(std::move(event), step));
}

}  // namespace shoal::reporting
