#include "trainer/data/data_identity.h"

namespace shoal::data {
namespace {

Recipe plan_recipe(const DataRequest& request) {
  const DataConfig& config = request.config;
  return Recipe::plan(request.inputs, config.inputs, request.labels, config.names);
}

}  // namespace

DataIndex settings_of(const DataRequest& request) {
  const DataConfig& config = request.config;
  DataIndex index{
      .seed = request.seed, .shuffle = config.shuffle, .holdout = config.holdout.value_or(0)};
  index.recipe = request.fitted ? *request.fitted : plan_recipe(request);
  index.settings_digest = digest_of(std::string_view(fmt::format(
      "{} {} {} {}", index.seed, index.shuffle, index.holdout, index.recipe.to_json())));
  return index;
}

DataIndex identify(const DataRequest& request, const std::optional<DataIndex>& cached) {
  const DataConfig& config = request.config;
  DataIndex index = settings_of(request);
  for (const Path& path : list_files(config.train)) index.files.push_back({path, false});
  for (const Path& path : list_files(config.eval)) index.files.push_back({path, true});

  std::string all = index.settings_digest;
  for (size_t i = 0; i < index.files.size(); ++i) {
    DataIndex::DataFile& file = index.files[i];
    const File opened = File::open(file.path);
    file.stamp = FileStamp::of(opened);
    file.stamp_settled = file.stamp.settled();
    const DataIndex::DataFile* const old =
        cached && i < cached->files.size() ? &cached->files[i] : nullptr;
    const bool known =
        old && old->path == file.path && old->stamp_settled && old->stamp == file.stamp;
    file.digest = known ? old->digest : digest_of(opened);
    all += (file.eval ? " eval " : " train ") + file.digest;
  }
  index.fingerprint = digest_of(std::string_view(all));
  return index;
}

std::string describe_change(const DataIndex& before, const DataIndex& now) {
  if (before.seed != now.seed) return fmt::format("the seed was {}", before.seed);
  if (before.settings_digest != now.settings_digest) {
    return "the [data] settings, the model's inputs or the loss are different";
  }
  if (before.files.size() != now.files.size()) {
    return fmt::format("there were {} files, and now there are {}", before.files.size(),
                       now.files.size());
  }
  for (size_t i = 0; i < now.files.size(); ++i) {
    if (before.files[i].digest != now.files[i].digest) {
      return fmt::format("{} has different content", now.files[i].path);
    }
  }
  return "a file has moved between data.train and data.eval";
}

}  // namespace shoal::data
