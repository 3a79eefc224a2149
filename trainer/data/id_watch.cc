#include "trainer/data/id_watch.h"

#include <algorithm>

#include "worker/features/text.h"

namespace shoal::data {
namespace {

constexpr int64_t kIdsChecked = 256;
constexpr size_t kIdsRemembered = 1024;
constexpr int kMostIdWarnings = 3;

// These two give an example and what is wrong with it, or nothing.
std::string doubt_of_decimals(std::span<const std::string_view> ids) {
  const auto is_decimal = [](std::string_view id) {
    return id.ends_with(".0") && parse_integer(id);
  };
  const auto example = std::ranges::find_if(ids, is_decimal);
  // Among others such as 7.5, it is meant as it stands.
  const auto is_other = [&](std::string_view id) {
    return id.find('.') != id.npos && !is_decimal(id);
  };
  if (example == ids.end() || std::ranges::any_of(ids, is_other)) return "";
  return fmt::format("'{}'. Ids are text, so that is not the id '{}'", *example,
                     example->substr(0, example->size() - 2));
}

std::string doubt_of_accents(std::span<const std::string_view> ids) {
  // In UTF-8, this byte starts the combining accents U+0300 to U+033F and nothing else.
  const auto example = std::ranges::find_if(
      ids, [](std::string_view id) { return id.find('\xcc') != id.npos && is_utf8(id); });
  if (example == ids.end()) return "";
  return in_quotes(*example) +
         ", whose accent is a character of its own. Ids are text, so that is not the id with an "
         "accented letter";
}

// Without what differs between the tools that write one value.
std::string plain_form(std::string_view id) {
  for (const std::string_view ending : {".", " 00:00:00", "T00:00:00"}) {
    if (id.ends_with(ending)) id.remove_suffix(ending.size());
  }
  return lower_case(id);
}

}  // namespace

std::string IdWatch::Seen::doubt_of_spellings(std::span<const std::string_view> ids,
                                              const Path& path) {
  // Shorter ones are often codes in which the letter case means something.
  constexpr size_t kFewestLetters = 3;
  for (const std::string_view id : ids) {
    std::string plain = plain_form(id);
    if (plain.size() < kFewestLetters) continue;
    const auto first = by_plain_form.find(plain);
    if (first == by_plain_form.end()) {
      if (by_plain_form.size() < kIdsRemembered)
        by_plain_form[std::move(plain)] = {std::string(id), path};
    } else if (const auto& [text, file] = first->second; text != id) {
      return fmt::format("{}. Ids are text, so that is not the id {}{}", in_quotes(id),
                         in_quotes(text), file == path ? "" : " of " + file.string());
    }
  }
  return "";
}

void IdWatch::observe(const Recipe& recipe, const Columns& columns, const Path& path,
                      const Log& log) {
  for (const Feature& feature : recipe.features()) {
    const Transform transform = feature.spec.transform;
    if (transform != Transform::kHash && transform != Transform::kVocabulary) continue;
    for (const std::string& name : feature.raw_columns()) {
      const Column& column = columns.at(name);
      Seen& seen = columns_[name];
      if (!column.is_text() || seen.has_warned || warnings_ == kMostIdWarnings) continue;
      const auto cells = column.text().first(std::min(std::ssize(column.text()), kIdsChecked));
      std::string doubt = doubt_of_decimals(cells);
      if (doubt.empty()) doubt = doubt_of_accents(cells);
      if (doubt.empty()) doubt = seen.doubt_of_spellings(cells, path);
      if (doubt.empty()) continue;
      log.warn(
          "{}: column '{}' has ids such as {}: write them the same way for training and prediction",
          path.string(), name, doubt);
      seen.has_warned = true;
      ++warnings_;
    }
  }
}

}  // namespace shoal::data
