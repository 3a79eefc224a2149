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

void CheckpointSurvey::require_usable(const Path& folder) const {
  if (whole || damaged.empty()) return;
  throw InputError("{} has no whole checkpoint to go on from: {}", folder.string(),
                   damaged[0].cause);
}

CheckpointSurvey survey_checkpoints(const Path& folder) {
  CheckpointSurvey survey;
  for (const Path& checkpoint : list_checkpoints(folder)) {
    std::optional<std::string> cause = find_damage(checkpoint);
    if (!cause) return {checkpoint, std::move(survey.damaged)};
    survey.damaged.push_back({checkpoint, *std::move(cause)});
  }
  return survey;
}

std::optional<Path> latest_whole_checkpoint(const Path& folder, const Log& log) {
  remove_partial_checkpoints(folder);
  const CheckpointSurvey survey = survey_checkpoints(folder);
  // They keep their names, or the next attempt would take the run for a new one.
  if (!survey.whole) {
    for (size_t i = 1; i < survey.damaged.size(); ++i) log.warn("{}", survey.damaged[i].cause);
    survey.require_usable(folder);
    return std::nullopt;
  }
  for (const auto& [checkpoint, cause] : survey.damaged) set_aside(checkpoint, cause, log);
  // Its writer may have been killed before it made the name durable.
  sync_directory(folder);
  return survey.whole;
}

}  // namespace shoal::ps
