#include "worker/features/fitter.h"

#include <cmath>
#include <map>
#include <numeric>

#include "common/random.h"
#include "worker/features/crosses.h"
#include "worker/features/field.h"
#include "worker/features/keys.h"
#include "worker/features/text.h"
#include "worker/features/transform.h"
#include "worker/features/vocabulary.h"

namespace shoal {
namespace {

// What is known about the values of one column.
struct Summary {
  int64_t count = 0;
  double mean = 0;
  double squared_deviations = 0;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  std::vector<double> sample;  // Uniform, by reservoir sampling.

  void add(double value, size_t sample_size) {
    const double deviation = value - mean;
    mean += deviation / static_cast<double>(++count);
    squared_deviations += deviation * (value - mean);
    low = std::min(low, value);
    high = std::max(high, value);
    if (sample.size() < sample_size) {
      sample.push_back(value);
    } else if (sample_size > 0) {
      const uint64_t place = random_bits(0, count) % count;
      if (place < sample_size) sample[place] = value;
    }
  }

  std::vector<double> quantiles(int64_t buckets) const {
    std::vector<double> sorted = sample;
    std::ranges::sort(sorted);
    std::vector<double> bounds;
    for (int64_t i = 1; i < buckets && !sorted.empty(); ++i) {
      // Where one value fills several buckets, such as a common 0, the next value starts a new one.
      const double previous = bounds.empty() ? sorted[0] : bounds.back();
      const auto bound = std::max(sorted.begin() + i * std::ssize(sorted) / buckets,
                                  std::ranges::upper_bound(sorted, previous));
      if (bound != sorted.end()) bounds.push_back(*bound);
    }
    return bounds;
  }
};

// For each vocabulary feature, a counter that it shares with all that it is tied to by namespaces.
std::vector<std::shared_ptr<WordCounter>> make_counters(const std::vector<Feature>& features) {
  std::vector<size_t> groups(features.size());
  std::iota(groups.begin(), groups.end(), 0);
  std::map<std::string, size_t> first_user;
  for (size_t i = 0; i < features.size(); ++i) {
    if (features[i].spec.transform != Transform::kVocabulary) continue;
    for (const std::string& column : features[i].spec.columns) {
      const size_t other = first_user.emplace(features[i].namespace_of(column), i).first->second;
      std::ranges::replace(groups, size_t{groups[i]}, size_t{groups[other]});
    }
  }
  std::vector<std::shared_ptr<WordCounter>> counters(features.size());
  for (size_t i = 0; i < features.size(); ++i) {
    if (features[i].spec.transform != Transform::kVocabulary) continue;
    std::shared_ptr<WordCounter>& shared = counters[groups[i]];
    if (!shared) {
      int64_t rows = *features[i].input.table_rows;
      for (size_t j = 0; j < features.size(); ++j) {
        if (groups[j] == groups[i]) rows = std::min(rows, *features[j].input.table_rows);
      }
      shared = std::make_shared<WordCounter>(rows - Vocabulary::kFirstWordRow);
    }
    counters[i] = shared;
  }
  return counters;
}

}  // namespace

class RecipeFitter::FeatureFitter {
 public:
  FeatureFitter(Feature feature, std::shared_ptr<WordCounter> counter)
      : feature_(std::move(feature)), counter_(std::move(counter)) {}

  const WordCounter* counter() const { return counter_.get(); }

  // An id to count. These are put in row order first, as a counter that overflows depends on it.
  struct Sighting {
    int64_t row;
    WordCounter* counter;
    int64_t key;
    const std::string* name_space;
    std::string text;
  };

  void observe(const Columns& columns, const std::vector<bool>& training,
               std::vector<Sighting>& sightings) {
    const FeatureSpec& spec = feature_.spec;
    const std::string* const renumbered = learn_first_index(columns);
    const std::vector<Field> fields = find_fields(feature_, columns);
    if (renumbered != nullptr) shift_summaries(*renumbered, fields);
    for (const std::string& name : spec.columns) {
      const auto* sparsity = columns.at(name).sparsity();
      if (sparsity == nullptr || sparsity->indices.empty()) continue;
      largest_index_ = std::max(largest_index_, std::ranges::max(sparsity->indices));
    }
    if (std::ranges::all_of(fields, [](const Field& field) { return field.column.is_list(); })) {
      feature_.spec.length = fields[0].width;
    }
    feature_.input.shape = filled_shape(feature_, fields);
    if (spec.transform == Transform::kHash) {
      for (const Field& field : fields) check_ids(field);
    } else if (counter_) {
      for (const Field& field : fields) find_words(field, training, sightings);
    } else if (needs_fitting(spec)) {
      summaries_.resize(total_width(fields) / spec.length.value_or(1));
      for (const Field& field : fields) summarize(field, training);
    } else {
      make_input(feature_, columns);
    }
  }

  Feature finish() const {
    Feature feature = feature_;
    for (const Summary& summary : summaries_) {
      if (feature.spec.buckets) {
        feature.quantiles.push_back(summary.quantiles(*feature.spec.buckets));
        continue;
      }
      const bool standardize = feature.spec.transform == Transform::kStandardize;
      const double center = standardize || summary.count == 0 ? summary.mean : summary.low;
      const double spread =
          standardize ? std::sqrt(summary.squared_deviations / static_cast<double>(summary.count))
                      : summary.high - summary.low;
      feature.centers.push_back(center);
      feature.spreads.push_back(spread > 0 ? spread : 1);
    }
    return feature;
  }

 private:
  // Sparse vectors count from 0 in all files once any file does. Returns the column if that moves
  // the elements of rows that were observed before.
  const std::string* learn_first_index(const Columns& columns) {
    std::optional<int64_t>& first_index = feature_.spec.first_index;
    for (const std::string& name : feature_.spec.columns) {
      const auto found = columns.find(name);
      if (first_index_given_ || found == columns.end() || !found->second.sparsity()) continue;
      const bool had_one = first_index == 1;
      first_index = std::min(first_index.value_or(1), found->second.sparsity()->first_index);
      if (had_one && first_index == 0) return &name;
    }
    return nullptr;
  }

  // The last element, which the model no longer has room for, must be all zeros as the new first
  // is.
  void shift_summaries(const std::string& column, const std::vector<Field>& fields) {
    for (const Field& field : fields) {
      if (field.name != column) continue;
      if (std::cmp_greater_equal(largest_index_, field.width)) {
        throw InputError(
            "it has the index 0 and an earlier file has the index {}, but input '{}' has room for "
            "{} features; set `first_index` in data.inputs.{} to say which is wrong",
            largest_index_, feature_.input.name, field.width, feature_.input.name);
      }
      if (summaries_.empty()) continue;
      const auto own = std::span(summaries_).subspan(field.offset, field.width);
      std::ranges::rotate(own, own.end() - 1);
    }
  }

  // Any text or integer is an id, so there is no need to hash those yet.
  void check_ids(const Field& field) const {
    const Column& ids = field.column.is_list() ? field.column.items() : field.column;
    if (ids.is_text() || !is_floating(ids.numbers().dtype())) return;
    for_each_id(field, [](int64_t, int64_t, std::string_view) {});
  }

  void find_words(const Field& field, const std::vector<bool>& training,
                  std::vector<Sighting>& sightings) const {
    const std::string& name_space = feature_.namespace_of(field.name);
    const KeyHasher hasher(name_space);
    for_each_id(field, [&](int64_t row, int64_t place, std::string_view id) {
      if (!is_utf8(id)) {
        field.fail(field.cell_at(row, place),
                   in_quotes(id) + " is not UTF-8; save the file as UTF-8");
      }
      if (!training[row]) return;
      sightings.push_back({row, counter_.get(), hasher(id), &name_space, std::string(id)});
    });
  }

  void summarize(const Field& field, const std::vector<bool>& training) {
    const FeatureSpec& spec = feature_.spec;
    // About 32 MB of samples for an input, unless it is very wide.
    const size_t sample_size =
        spec.buckets ? std::clamp<size_t>((4 << 20) / summaries_.size(), 256, 1 << 16) : 0;
    const FieldValues<double> numbers = read_numbers(feature_, field);
    Summary* const first = summaries_.data() + field.offset / spec.length.value_or(1);
    for (int64_t row = 0; row < field.column.rows(); ++row) {
      for (int64_t i = 0; i < numbers.count(field, row); ++i) {
        const double value = numbers.values[row * field.width + i];
        if (std::isinf(static_cast<float>(value))) {
          field.fail(field.cell_at(row, i),
                     fmt::format("{} is beyond the range of float32", value));
        }
        if (training[row] && !std::isnan(value)) first[spec.length ? 0 : i].add(value, sample_size);
      }
    }
  }

  Feature feature_;
  bool first_index_given_ = feature_.spec.first_index.has_value();
  uint64_t largest_index_ = 0;  // Of the sparse vectors so far.
  std::shared_ptr<WordCounter> counter_;
  std::vector<Summary> summaries_;
};

RecipeFitter::RecipeFitter(const Recipe& plan) : plan_(plan) {
  const auto counters = make_counters(plan.features());
  features_.reserve(counters.size());
  for (size_t i = 0; i < counters.size(); ++i) {
    features_.emplace_back(plan.features()[i], counters[i]);
  }
}

RecipeFitter::~RecipeFitter() = default;

void RecipeFitter::observe(const Columns& columns, const std::vector<bool>& training) {
  std::vector<FeatureFitter::Sighting> sightings;
  for (size_t i = 0; i < features_.size(); ++i) {
    const std::vector<Cross>& crosses = plan_.features()[i].spec.crosses;
    if (crosses.empty()) {
      features_[i].observe(columns, training, sightings);
    } else {
      features_[i].observe(with_crosses(crosses, columns), training, sightings);
    }
  }
  std::ranges::stable_sort(sightings, {}, &FeatureFitter::Sighting::row);
  for (const auto& seen : sightings) seen.counter->add(seen.key, *seen.name_space, seen.text);
}

Recipe RecipeFitter::finish() const {
  std::map<const WordCounter*, std::shared_ptr<const Vocabulary>> vocabularies;
  std::vector<Feature> features;
  for (const FeatureFitter& fitter : features_) {
    features.push_back(fitter.finish());
    if (fitter.counter() == nullptr) continue;
    auto& vocabulary = vocabularies[fitter.counter()];
    if (!vocabulary) vocabulary = std::make_shared<Vocabulary>(fitter.counter()->finish());
    features.back().vocabulary = vocabulary;
  }
  return {std::move(features), plan_.labels(), plan_.names()};
}

}  // namespace shoal
