#include "ps/checkpoint/fallback.h"

#include "ps/checkpoint/checkpoint.h"

namespace shoal::ps {
namespace {

std::optional<std::string> find_damage(const Path& checkpoint) {
  try {
    Checkpoint(checkpoint).verify();
    return std::nullopt;
  } catch (const UnreadableError&) {
    throw;
  } catch (const Error& error) {
    // An IoError too: it is how a bad sector shows, or a file system's own checksum.
    return error.what();
  }
}

void set_aside(const Path& checkpoint, const std::string& cause, const Log& log) {
  if (const std::optional<Path> aside = set_checkpoint_aside(checkpoint)) {
    log.warn("{}; that checkpoint is set aside as {}", cause, aside->filename().string());
  }
}

}  // namespace

void set_aside_if_damaged(const Path& checkpoint, const Log& log) {
  if (const std::optional<std::string> cause = find_damage(checkpoint))
    set_aside(checkpoint, *cause, log);
}

std::optional<Path> latest_whole_checkpoint(const Path& folder, const Log& log) {
  remove_partial_checkpoints(folder);
  const std::vector<Path> all = list_checkpoints(folder);
  if (all.empty()) return std::nullopt;
  std::vector<std::string> causes;
  for (const Path& checkpoint : all) {
    std::optional<std::string> cause = find_damage(checkpoint);
    if (!cause) break;
    causes.push_back(*std::move(cause));
  }
  // They keep their names, or the next attempt would take the run for a new one.
  if (causes.size() == all.size()) {
    for (size_t i = 1; i < causes.size(); ++i) log.warn("{}", causes[i]);
    throw InputError("{} has no whole checkpoint to go on from: {}", folder.string(), causes[0]);
  }
  for (size_t i = 0; i < causes.size(); ++i) set_aside(all[i], causes[i], log);
  // Its writer may have been killed before it made the name durable.
  sync_directory(folder);
  return all[causes.size()];
}

}  // namespace shoal::ps
