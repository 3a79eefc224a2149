#pragma once

#include <capnp/message.h>

#include <array>

#include "ps/checkpoint/manifest.h"
#include "ps/checkpoint/region.h"
#include "ps/protocol/schema.h"

namespace shoal::ps {

// What manifests and servers' files are both made of. Only for this folder's .cc files.

inline constexpr uint64_t kCheckpointFormat = 2;

// The first bytes of both kinds of file.
struct FileHeader {
  std::array<char, 8> magic;
  uint64_t format = kCheckpointFormat;
  uint64_t tag = 0;  // The manifest's checksum, or the version in a server's file.

  bool operator==(const FileHeader&) const = default;
};

template <typename T>
T read_struct(const File& file, uint64_t offset) {
  T value{};
  file.read_at(offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

template <typename T>
void write_struct(File& file, const T& value) {
  file.write(std::as_bytes(std::span(&value, 1)));
}

// A message's bytes, aligned for reading.
class MessageBytes {
 public:
  explicit MessageBytes(capnp::MessageBuilder& builder)
      : words_(capnp::messageToFlatArray(builder)) {}
  // Throws InputError unless the file has a message with that checksum there.
  MessageBytes(const File& file, uint64_t offset, uint64_t size, uint64_t checksum)
      : words_(kj::heapArray<capnp::word>(size / sizeof(capnp::word))) {
    file.read_at(offset, std::as_writable_bytes(std::span(words_.begin(), words_.size())));
    if (bytes().size() != size || checksum_of(bytes()) != checksum) {
      throw InputError("{} is truncated or damaged", file.path().string());
    }
  }

  std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(words_.begin(), words_.size()));
  }

  // Returns `convert(root)`, and blames its failures on `path`.
  template <typename Root, typename Convert>
  auto parse(const Path& path, const Convert& convert) const {
    try {
      capnp::FlatArrayMessageReader reader = open_message(bytes());
      return convert(reader.getRoot<Root>());
    } catch (const kj::Exception&) {
      throw InputError("{} is damaged", path.string());
    } catch (const Error& error) {
      throw InputError("cannot read {}: {}", path.string(), error.what());
    }
  }

 private:
  kj::Array<capnp::word> words_;
};

template <typename Builder>
void write_contents(const Contents& contents, Builder out) {
  out.setVersion(contents.version);
  write_parameters(contents.parameters, out.initParameters(contents.parameters.size()));
  auto states = out.initStates(contents.states.size());
  for (unsigned id = 0; id < states.size(); ++id) write_state(contents.states[id], states[id]);
}

// Has a state for every parameter.
template <typename Reader>
Contents read_contents(Reader in) {
  Contents contents{in.getVersion(), read_parameters(in.getParameters())};
  for (const auto state : in.getStates()) contents.states.push_back(read_state(state));
  contents.states.resize(contents.parameters.size());
  for (const ParameterConfig& config : contents.parameters) validate(config);
  return contents;
}

}  // namespace shoal::ps
