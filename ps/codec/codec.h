#pragma once

#include <span>

#include "common/net/channel.h"
#include "ps/codec/compression.h"

namespace shoal::ps {

// Packs any run of floats into a frame that says how it is packed. Finite values stay finite
// however large they are, and the others stay what they are.
//
// Top-k drops nothing here: it leaves out the zeros, which DenseErrorFeedback has made.
net::Frame encode_values(Compression::Kind kind, std::span<const float> values,
                         const net::Allocator& allocator = {});

// Throws PeerError unless `frame` is an encoding of exactly `values.size()` floats.
void decode_values(const net::Frame& frame, std::span<float> values);

}  // namespace shoal::ps
