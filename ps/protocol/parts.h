#pragma once

#include <span>
#include <vector>

#include "ps/protocol/message.h"

namespace shoal::ps {

// The frames of one Part. Any may be empty.
struct PartFrames {
  net::Frame keys{};
  net::Frame offsets{};
  net::Frame weights{};
  net::Frame values{};
};

// Adds a part to a request's list, and its frames to the request's data.
void append_part(Part part, PartFrames frames, std::vector<Part>& parts,
                 std::vector<net::Frame>& data);

// The inverse. Throws PeerError unless the frames are those that the parts announce.
std::vector<PartFrames> split_parts(std::span<const Part> parts, std::span<const net::Frame> data);

// The bytes of values and gradients in a whole message.
int64_t tensor_bytes(const Message& message);

}  // namespace shoal::ps
