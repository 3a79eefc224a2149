#include "ps/checkpoint/manifest.h"

#include <capnp/message.h>
#include <xxhash.h>

#include "proto/checkpoint.capnp.h"
#include "ps/protocol/schema.h"

namespace shoal::ps {
namespace {

FileHeader header_for(std::span<const std::byte> body) {
  return {.magic = {'S', 'H', 'O', 'A', 'L', 'M', 'A', 'N'},
          .tag = XXH3_64bits(body.data(), body.size())};
}

Manifest parse(std::span<const std::byte> body) {
  capnp::FlatArrayMessageReader reader = open_message(body);
  const auto in = reader.getRoot<proto::Manifest>();
  const auto state = in.getTrainerState().asChars();
  Manifest manifest{.version = in.getVersion(),
                    .optimizer_steps = in.getOptimizerSteps(),
                    .trainer_state = {state.begin(), state.end()},
                    .parameters = read_parameters(in.getParameters())};
  for (const auto file : in.getFiles()) manifest.files.push_back(read_sections(file.getSections()));
  return manifest;
}

}  // namespace

Path manifest_path(const Path& checkpoint) { return checkpoint / "manifest.bin"; }

Path server_file_path(const Path& checkpoint, int server) {
  return checkpoint / fmt::format("server-{}.bin", server);
}

void write_manifest(const Path& checkpoint, const Manifest& manifest) {
  capnp::MallocMessageBuilder builder;
  auto out = builder.initRoot<proto::Manifest>();
  out.setVersion(manifest.version);
  out.setOptimizerSteps(manifest.optimizer_steps);
  const std::string& state = manifest.trainer_state;
  out.setTrainerState(kj::arrayPtr(state.data(), state.size()).asBytes());
  write_parameters(manifest.parameters, out.initParameters(manifest.parameters.size()));
  auto files = out.initFiles(manifest.files.size());
  for (unsigned i = 0; i < files.size(); ++i) {
    write_sections(manifest.files[i], files[i].initSections(manifest.files[i].size()));
  }
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(builder);
  const auto body = std::as_bytes(std::span(words.begin(), words.size()));
  const FileHeader header = header_for(body);
  File file = File::create(manifest_path(checkpoint));
  file.write(std::as_bytes(std::span(&header, 1)));
  file.write(body);
  file.sync();
}

Manifest read_manifest(const Path& checkpoint) {
  const File file = File::open(manifest_path(checkpoint));
  const std::string name = file.path().string();
  FileHeader header{};
  file.read_at(0, std::as_writable_bytes(std::span(&header, 1)));
  const FileHeader ours = header_for({});
  if (header.magic != ours.magic) throw InputError("{} is not a checkpoint's manifest", name);
  if (header.format != ours.format) {
    throw InputError("{} is in format {}, but this release reads format {}", name, header.format,
                     ours.format);
  }
  std::vector<uint64_t> words((file.size() - sizeof(header)) / sizeof(uint64_t));
  const auto body = std::as_writable_bytes(std::span(words));
  file.read_at(sizeof(header), body);
  if (header != header_for(body)) throw InputError("{} is truncated or damaged", name);
  try {
    return parse(body);
  } catch (const kj::Exception&) {
    throw InputError("{} is damaged", name);
  } catch (const Error& error) {
    throw InputError("cannot read {}: {}", name, error.what());
  }
}

}  // namespace shoal::ps
