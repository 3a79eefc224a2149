#include "ps/protocol/parts.h"

#include <array>

#include "ps/protocol/role.h"
#include "ps/protocol/transfer.h"

namespace shoal::ps {
namespace {

// In the order of the bits of `Part::frames`.
constexpr std::array kPartFields = {&PartFrames::keys, &PartFrames::offsets, &PartFrames::weights,
                                    &PartFrames::values};

int64_t value_bytes(std::span<const Part> parts, std::span<const net::Frame> data) {
  int64_t bytes = 0;
  for (const PartFrames& frames : split_parts(parts, data)) bytes += frames.values.size();
  return bytes;
}

}  // namespace

void append_part(Part part, PartFrames frames, std::vector<Part>& parts,
                 std::vector<net::Frame>& data) {
  part.frames = 0;
  for (size_t bit = 0; bit < kPartFields.size(); ++bit) {
    net::Frame& frame = frames.*kPartFields[bit];
    if (frame.size() == 0) continue;
    part.frames |= 1 << bit;
    data.push_back(std::move(frame));
  }
  parts.push_back(part);
}

std::vector<PartFrames> split_parts(std::span<const Part> parts, std::span<const net::Frame> data) {
  std::vector<PartFrames> split(parts.size());
  size_t wanted = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    for (size_t bit = 0; bit < kPartFields.size(); ++bit) {
      if ((parts[i].frames >> bit & 1) == 0) continue;
      if (wanted < data.size()) split[i].*kPartFields[bit] = data[wanted];
      ++wanted;
    }
    elements<int64_t>(split[i].keys);
    elements<int64_t>(split[i].offsets);
    elements<float>(split[i].weights);
    if (parts[i].encoded_count == 0) elements<float>(split[i].values);
  }
  if (wanted != data.size()) {
    throw PeerError("the message has {} data frames instead of {}", data.size(), wanted);
  }
  return split;
}

int64_t tensor_bytes(const Message& message) {
  if (message.is<Push>()) return value_bytes(std::get<Push>(message.body).parts, message.data);
  if (message.is<Assign>()) return value_bytes(std::get<Assign>(message.body).parts, message.data);
  // Values without versions are keys or counts.
  const auto* values = std::get_if<Values>(&message.body);
  if (values != nullptr ? values->versions.empty() : !message.is<Create, Fill>()) {
    return 0;
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < message.data.size(); ++i) bytes += frame_size(message, i);
  return bytes;
}

}  // namespace shoal::ps
