#include "launch/commands/unknown_ids.h"

#include <algorithm>
#include <unordered_set>

#include "worker/features/keys.h"
#include "worker/features/vocabulary.h"
#include "worker/graph/dynamic_table.h"

namespace shoal::launch {
namespace {

// Going through more would delay the scores, and in such tables new ids are no surprise.
constexpr int64_t kMaxKeysSearched = 1 << 22;
constexpr size_t kMaxColumnsNamed = 8;

std::unordered_set<int64_t> keys_without_rows(const Graph& graph, const Recipe& recipe,
                                              const NamedTensors& inputs) {
  const auto tables = dynamic_table_keys(graph);
  int64_t known = 0;
  for (const auto& [name, keys] : tables) known += keys->size();
  if (tables.empty() || known > kMaxKeysSearched) return {};

  std::unordered_set<int64_t> unknown;
  for (const Feature& feature : recipe.features()) {
    if (feature.spec.transform != Transform::kHash) continue;
    for (const int64_t key : inputs.at(feature.input.name).values<int64_t>()) unknown.insert(key);
  }
  unknown.erase(kPaddingKey);
  for (const auto& [name, keys] : tables) {
    keys->for_each_chunk([&](int64_t, const Tensor& chunk) {
      for (const int64_t key : chunk.values<int64_t>()) unknown.erase(key);
    });
  }
  return unknown;
}

}  // namespace

std::string describe_unknown_ids(
    const Graph& graph, const Recipe& recipe, const NamedTensors& inputs,
    const std::function<std::string(int64_t)>& describe_row,
    const std::function<std::string(std::string_view, int64_t)>& describe_element) {
  const std::unordered_set<int64_t> unknown_keys = keys_without_rows(graph, recipe, inputs);
  std::vector<std::pair<std::string, int64_t>> counts;  // By column, in the recipe's order.
  int64_t rows = 0;
  int64_t first_row = INT64_MAX;
  for (const Feature& feature : recipe.features()) {
    const bool is_hashed = feature.spec.transform == Transform::kHash;
    if (!is_hashed && feature.spec.transform != Transform::kVocabulary) continue;
    const Tensor& input = inputs.at(feature.input.name);
    const std::vector<int64_t> ids = input.to_vector<int64_t>();
    rows = input.shape()[0];
    const int64_t width = input.size() / rows;
    // Most pairs of known ids are new, so crosses, which come last, say nothing.
    for (int64_t place = 0; place < width - std::ssize(feature.spec.crosses); ++place) {
      int64_t count = 0;
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t id = ids[row * width + place];
        if (is_hashed ? !unknown_keys.contains(id) : id != Vocabulary::kUnknownRow) continue;
        ++count;
        first_row = std::min(first_row, row);
      }
      if (count == 0) continue;
      std::string column = describe_element(feature.input.name, place);
      if (counts.empty() || counts.back().first != column)
        counts.emplace_back(std::move(column), 0);
      counts.back().second += count;
    }
  }
  if (counts.empty()) return "";
  std::string list;
  for (size_t i = 0; i < std::min(counts.size(), kMaxColumnsNamed); ++i) {
    list += fmt::format("{}{} in {}", i > 0 ? ", " : "", counts[i].second, counts[i].first);
  }
  return fmt::format(
      "ids that the model has not learned, in the first {}: {}{}; the first is in {}",
      rows == 1 ? "row" : fmt::format("{} rows", rows), list,
      counts.size() > kMaxColumnsNamed ? " and more" : "", describe_row(first_row));
}

}  // namespace shoal::launch
