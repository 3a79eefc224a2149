#pragma once

#include <capnp/serialize.h>

#include <span>
#include <vector>

#include "common/error.h"
#include "proto/parameter.capnp.h"
#include "ps/layout.h"

namespace shoal::ps {

// To and from the structures that the wire and the manifest share. A list to write into already
// has the right size. Reading throws kj::Exception for damaged bytes, and Error for a kind that
// this release does not know.

void write_parameters(std::span<const ParameterConfig> parameters,
                      capnp::List<proto::Parameter>::Builder out);
std::vector<ParameterConfig> read_parameters(capnp::List<proto::Parameter>::Reader in);

void write_state(const ParameterState& state, proto::ParameterState::Builder out);
ParameterState read_state(proto::ParameterState::Reader in);

// `bytes` are aligned to 8. The reader refuses to yield much more than they hold.
capnp::FlatArrayMessageReader open_message(std::span<const std::byte> bytes);

inline std::string to_string(capnp::Text::Reader text) { return {text.cStr(), text.size()}; }

// Converts to an enum with the same numbers, of which `last` is the highest.
template <typename To, typename From>
To read_enum(From value, To last) {
  const int number = static_cast<int>(value);
  if (number > static_cast<int>(last)) throw Error("kind {} is unknown to this release", number);
  return static_cast<To>(number);
}

}  // namespace shoal::ps
