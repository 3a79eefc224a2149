#include "ps/api/session.h"

#include <algorithm>
#include <unordered_map>

#include "ps/api/configs.h"
#include "ps/buffers.h"

namespace shoal::api {
namespace {

EntryPtr make_entry(const ps::ParameterInfo& info) {
  return std::make_shared<Entry>(Entry{info.id, info.config, describe(info.config)});
}

v1::Dims dims_of(const Part& part, int buffer = ps::kValueBuffer) {
  const ps::ParameterConfig& config = part.entry->config;
  if (config.is_table() != part.keys.has_value()) {
    throw ps::ShapeError(
        "'{}' is {}", config.name,
        config.is_table() ? "a table, so it needs keys" : "dense, so it has no keys");
  }
  if (!part.keys) return config.shape;
  const int64_t width = ps::buffer_width(config, buffer);
  v1::Dims dims = width == config.row_width() ? config.shape : v1::Dims{0, width};
  dims[0] = part.bags ? std::ssize(part.bags->offsets) : std::ssize(*part.keys);
  return dims;
}

void require_dims(const Part& part, std::string_view what, const v1::Array& array,
                  const v1::Dims& dims) {
  if (array.dims() != dims) {
    throw ps::ShapeError("the {} of '{}' must have shape {}, got {}", what, part.entry->config.name,
                         to_string(dims), to_string(array.dims()));
  }
}

std::span<const int64_t> keys_of(const Part& part) {
  return part.keys ? std::span(*part.keys) : std::span<const int64_t>();
}

// `bounds` gets the offsets, with the end of the last bag after them.
ps::Bags bags_of(const Part& part, std::vector<int64_t>& bounds) {
  if (!part.bags) return {};
  const size_t keys = keys_of(part).size();
  const std::string& name = part.entry->config.name;
  bounds = part.bags->offsets;
  bounds.push_back(static_cast<int64_t>(keys));
  if (bounds[0] != 0 || !std::ranges::is_sorted(bounds)) {
    throw ps::ShapeError("the offsets of bags of '{}' must rise from 0 to at most the {} keys",
                         name, keys);
  }
  const std::vector<float>& weights = part.bags->weights;
  if (!weights.empty() && weights.size() != keys) {
    throw ps::ShapeError("{} keys of '{}' need as many weights, got {}", keys, name,
                         weights.size());
  }
  return {bounds, weights, part.bags->pooling == v1::Pooling::kMean};
}

// An array, and its uninitialised elements.
std::pair<v1::Array, std::span<float>> allocate_array(const v1::Dims& dims) {
  const auto size = static_cast<size_t>(element_count(dims));
  const std::shared_ptr<float[]> memory(new float[size]);
  return {v1::Array(dims, {memory, memory.get()}), {memory.get(), size}};
}

}  // namespace

EntryPtr Session::create(const ps::ParameterConfig& config, const v1::Array& initial) {
  return make_entry(client_.create(config, initial));
}

EntryPtr Session::lookup(const std::string& name) { return make_entry(client_.lookup(name)); }

std::vector<EntryPtr> Session::list() {
  const std::vector<ps::ParameterInfo> infos = client_.list();
  std::vector<EntryPtr> entries(infos.size());
  std::ranges::transform(infos, entries.begin(), make_entry);
  return entries;
}

std::vector<v1::Value> Session::pull_dense(const std::vector<EntryPtr>& entries) {
  std::vector<v1::Value> values(entries.size());
  std::vector<ps::BufferRead> reads(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    auto [array, elements] = allocate_array(dims_of({entries[i]}));
    values[i] = {std::move(array)};
    reads[i].read = {.parameter = entries[i]->id, .values = elements};
    const auto held = pulled_.find(entries[i]->id);
    if (held != pulled_.end()) reads[i].version = held->second.version;
  }
  if (!reads.empty()) client_.pull(reads);
  for (size_t i = 0; i < entries.size(); ++i) {
    values[i].version = *reads[i].version;
    v1::Value& held = pulled_.try_emplace(entries[i]->id, values[i]).first->second;
    if (held.version != values[i].version) held = values[i];
    values[i] = held;
  }
  return values;
}

v1::Value Session::read(const Part& part, const std::string& buffer, v1::ReadMode mode) {
  auto [array, elements] =
      allocate_array(dims_of(part, ps::find_buffer(part.entry->config, buffer)));
  std::vector<int64_t> bounds;
  ps::BufferRead read{{part.entry->id, keys_of(part), elements, bags_of(part, bounds)}, buffer};
  client_.pull({&read, 1},
               mode == v1::ReadMode::kTraining ? ps::ReadMode::kTraining : ps::ReadMode::kReadOnly);
  return {std::move(array), *read.version};
}

v1::PushResult Session::push(const std::vector<PartGradient>& gradients,
                             const v1::PushOptions& options) {
  ps::PushOptions settings{.clip_norm = options.clip_norm, .rows = options.rows};
  const bool sets_rates = std::ranges::any_of(gradients, [](const auto& one) { return !!one.lr; });
  std::vector<std::vector<int64_t>> bounds(gradients.size());
  std::vector<ps::Gradient> sent(gradients.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    const auto& [part, values, lr] = gradients[i];
    require_dims(part, "gradient", values, dims_of(part));
    sent[i] = {part.entry->id, keys_of(part), values, bags_of(part, bounds[i])};
    if (sets_rates) settings.learning_rates.push_back(lr.value_or(part.entry->config.optimizer.lr));
  }
  ps::PushResult result = client_.push(sent, settings);
  return {std::move(result.versions), result.dropped};
}

v1::Value Session::get_buffer(const Part& part, const std::string& buffer) {
  const int number = ps::find_buffer(part.entry->config, buffer);
  v1::Value value = read(part, buffer, v1::ReadMode::kTraining);
  // Nothing else has seen this array yet.
  auto* const elements = const_cast<float*>(value.data());
  for (const Staged& staged : staged_[part.entry->id]) {
    if (staged.buffer != number) continue;
    if (!part.keys) std::ranges::copy(staged.values, elements);
    if (staged.keys.empty()) continue;
    const size_t width = staged.values.size() / staged.keys.size();
    std::unordered_map<int64_t, const float*> rows;
    for (size_t i = 0; i < staged.keys.size(); ++i) {
      rows[staged.keys[i]] = staged.values.data() + i * width;
    }
    for (size_t i = 0; i < part.keys->size(); ++i) {
      const auto row = rows.find((*part.keys)[i]);
      if (row != rows.end()) std::copy_n(row->second, width, elements + i * width);
    }
  }
  return value;
}

void Session::stage(Part part, const std::string& buffer, const v1::Array& values) {
  const int number = ps::find_buffer(part.entry->config, buffer);
  require_dims(part, fmt::format("buffer '{}'", buffer), values, dims_of(part, number));
  if (number == ps::kIdleMomentumBuffer) {
    throw InputError("'{}' keeps no momentum: its optimizer has momentum = 0",
                     part.entry->config.name);
  }
  std::vector<Staged>& staged = staged_[part.entry->id];
  if (!part.keys) std::erase_if(staged, [&](const Staged& old) { return old.buffer == number; });
  staged.push_back({buffer, number, std::move(part.keys).value_or(v1::Keys()), values.owned()});
}

int64_t Session::publish(const Entry& entry) {
  const std::vector<Staged>& staged = staged_[entry.id];
  std::vector<ps::BufferWrite> writes;
  writes.reserve(staged.size());
  for (const Staged& one : staged) writes.push_back({entry.id, one.name, one.keys, one.values});
  if (writes.empty()) writes.push_back({.parameter = entry.id, .buffer = ""});
  const int64_t version = client_.assign(writes).front();
  discard_staged(entry);
  return version;
}

}  // namespace shoal::api
