#include "worker/features/feature_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "common/error.h"

namespace shoal {
namespace {

constexpr std::array<std::string_view, 7> kTransformNames = {
    "none", "standardize", "log1p", "scale", "bucketize", "hash", "vocabulary"};

// The most names that ranges give, and the most items in a list.
constexpr int64_t kMaxWidth = 1'000'000;
constexpr int64_t kMaxBuckets = 10'000;

std::optional<uint32_t> parse_digits(std::string_view text) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Expands the ranges that start at or after `from`. Other braces are part of the name.
void expand(const std::string& name, size_t from, std::vector<std::string>& out) {
  for (size_t open = name.find('{', from); open != std::string::npos;
       open = name.find('{', open + 1)) {
    const size_t dots = name.find("..", open);
    const size_t close = name.find('}', open);
    if (close == std::string::npos || dots > close) continue;
    const auto first = parse_digits(name.substr(open + 1, dots - open - 1));
    const auto last = parse_digits(name.substr(dots + 2, close - dots - 2));
    if (!first || !last) continue;
    if (*last < *first) throw InputError("the range in '{}' runs backwards", name);
    const size_t digits = name[open + 1] == '0' ? dots - open - 1 : 1;
    for (uint64_t i = *first; i <= *last; ++i) {
      if (out.size() + (*last - i) >= kMaxWidth) {
        throw InputError("the range in '{}' gives over {} names", name, kMaxWidth);
      }
      expand(fmt::format("{}{:0{}}{}", name.substr(0, open), i, digits, name.substr(close + 1)),
             open, out);
    }
    return;
  }
  out.push_back(name);
}

void check_options_apply(const FeatureSpec& spec) {
  const Transform transform = spec.transform;
  const bool ids = transform == Transform::kHash || transform == Transform::kVocabulary;
  const auto allow = [&](bool given, std::string_view option, bool applies, std::string_view why) {
    if (given && !applies) {
      throw InputError("`{}` does not apply to transform \"{}\": {}", option, transform, why);
    }
  };
  const bool bucketize = transform == Transform::kBucketize;
  allow(spec.missing.has_value(), "missing", !ids, "a missing id has a row of its own");
  allow(spec.clip.has_value(), "clip", !ids, "it is for numbers");
  allow(spec.name_space.has_value(), "namespace", ids, "it is for hash and vocabulary");
  allow(!spec.crosses.empty(), "crosses", ids, "it is for hash and vocabulary");
  if (!spec.crosses.empty() && (spec.split || spec.length)) {
    throw InputError("`crosses` cannot go with lists: give them an input of their own");
  }
  allow(spec.split.has_value(), "split", !bucketize, "padding would look like bucket 0");
  allow(spec.factor.has_value(), "factor", transform == Transform::kScale, "it is for scale");
  allow(spec.boundaries.has_value(), "boundaries", bucketize, "it is for bucketize");
  allow(spec.buckets.has_value(), "buckets", bucketize, "it is for bucketize");
  allow(spec.length.has_value(), "length", !bucketize, "padding would look like bucket 0");
  if (bucketize && spec.boundaries.has_value() == spec.buckets.has_value()) {
    throw InputError("bucketize needs either `boundaries` or `buckets`");
  }
}

void check_boundaries(const std::optional<std::vector<double>>& list) {
  if (!list) return;
  if (list->empty() || !std::ranges::all_of(*list, [](double it) { return std::isfinite(it); }) ||
      std::ranges::adjacent_find(*list, std::greater_equal()) != list->end()) {
    throw InputError("`boundaries` must be one or more finite numbers in increasing order");
  }
}

void check_option_values(const FeatureSpec& spec) {
  const auto finite = [](double value) { return std::isfinite(value); };
  if (spec.missing && !finite(*spec.missing)) throw InputError("`missing` must be a finite number");
  if (spec.factor && !finite(*spec.factor)) throw InputError("`factor` must be a finite number");
  if (spec.clip) {
    const auto [low, high] = *spec.clip;
    if (!(low <= high) || low == INFINITY || high == -INFINITY) {
      throw InputError("`clip` must be [low, high], but is [{}, {}]", low, high);
    }
  }
  if (spec.split && spec.split->empty()) throw InputError("`split` must not be empty");
  if (spec.length && (*spec.length < 1 || *spec.length > kMaxWidth)) {
    throw InputError("`length` must be from 1 to {}, but is {}", kMaxWidth, *spec.length);
  }
  if (spec.buckets && (*spec.buckets < 2 || *spec.buckets > kMaxBuckets)) {
    throw InputError("`buckets` must be from 2 to {}, but is {}", kMaxBuckets, *spec.buckets);
  }
  if (spec.first_index.value_or(0) != 0 && spec.first_index != 1) {
    throw InputError("`first_index` must be 0 or 1");
  }
  check_boundaries(spec.boundaries);
  for (const Cross& cross : spec.crosses) {
    if (cross.size() < 2) {
      throw InputError(R"(each of `crosses` needs two columns or more, as in [["user", "city"]])");
    }
    for (const CrossPart& part : cross) check_boundaries(part.boundaries);
  }
  expand_ranges(spec.columns);
}

}  // namespace

std::string_view format_as(Transform transform) {
  return kTransformNames[static_cast<size_t>(transform)];
}

Transform parse_transform(std::string_view name) {
  const auto found = std::ranges::find(kTransformNames, name);
  if (found == kTransformNames.end()) {
    throw InputError("unknown transform \"{}\"; the transforms are {}", name,
                     fmt::join(kTransformNames, ", "));
  }
  return static_cast<Transform>(found - kTransformNames.begin());
}

void check_feature_spec(std::string_view input, const FeatureSpec& spec) {
  try {
    check_options_apply(spec);
    check_option_values(spec);
  } catch (const InputError& error) {
    throw InputError("data.inputs.{}: {}", input, error.what());
  }
}

std::vector<std::string> expand_ranges(const std::vector<std::string>& names) {
  std::vector<std::string> expanded;
  for (const std::string& name : names) expand(name, 0, expanded);
  return expanded;
}

}  // namespace shoal
