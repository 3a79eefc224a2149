#include "launch/init/target.h"

#include <array>

#include "launch/init/column_profile.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

// More integers than this are taken for amounts.
constexpr size_t kMostNumberedClasses = 20;
constexpr int64_t kFewestRowsOfAClass = 3;

struct LabelValue {
  std::string text;
  std::optional<double> number;
  int64_t count = 0;

  // Long integers that are one double are still different labels.
  bool is_told_by_number() const { return number && std::abs(*number) < 0x1p53; }
};

// In order of number or else of text. "1" and "1.0" are one label, as are "true" and "True".
std::vector<LabelValue> values_of(const LabelTally& labels) {
  std::map<std::pair<std::optional<double>, std::string>, LabelValue> merged;
  for (const auto& [text, count] : labels.counts) {
    std::optional<double> number = parse_number(text);
    if (const std::optional<bool> truth = parse_boolean(text)) number = *truth ? 1 : 0;
    if (number && !std::isfinite(*number)) number.reset();
    const LabelValue value{text, number};
    merged.try_emplace({number, value.is_told_by_number() ? "" : text}, value)
        .first->second.count += count;
  }
  std::vector<LabelValue> values;
  values.reserve(merged.size());
  for (const auto& [key, value] : merged) values.push_back(value);
  return values;
}

std::vector<std::string> texts_of(const std::vector<LabelValue>& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const LabelValue& value : values) texts.push_back(value.text);
  return texts;
}

bool is_among(const LabelValue& value, const std::vector<LabelValue>& values) {
  return std::ranges::any_of(values, [&](const LabelValue& it) {
    return value.is_told_by_number() ? it.number == value.number : it.text == value.text;
  });
}

int64_t label_count(const LabelTally& labels) { return labels.numbers.count + labels.words; }

std::string label_name(const LabelTally& labels) { return some_of(labels.columns, 1); }

// The larger number, the word that says yes, or else the rarer word.
LabelValue likely_positive(const LabelValue& first, const LabelValue& second) {
  constexpr auto kYes =
      std::to_array<std::string_view>({"yes", "y", "t", "true", "pos", "positive"});
  constexpr auto kNo = std::to_array<std::string_view>(
      {"no", "n", "f", "false", "neg", "negative", "not", "non", "none"});
  const auto leaning = [&](const LabelValue& value) {
    const std::vector<std::string> words = words_of(value.text);
    if (words.empty()) return std::ptrdiff_t{0};
    return std::ranges::count(kYes, words[0]) - std::ranges::count(kNo, words[0]);
  };
  if (first.number && second.number) return second;
  if (leaning(first) != leaning(second)) return leaning(first) > leaning(second) ? first : second;
  return first.count < second.count ? first : second;
}

Target binary_target(const LabelTally& labels, double rate, std::string reason) {
  rate = std::clamp(rate, 1e-4, 1 - 1e-4);
  return {.loss = "binary_cross_entropy",
          .outputs = labels.width,
          .center = std::log(rate / (1 - rate)),
          .reason = std::move(reason)};
}

Target one_against_rest(const LabelTally& labels, const std::vector<LabelValue>& values,
                        const LabelValue& positive) {
  const double rate =
      static_cast<double>(positive.count) / static_cast<double>(label_count(labels));
  Target target = binary_target(
      labels, rate,
      fmt::format("{} counts as 1, in {:.3g}% of the rows", in_quotes(positive.text), 100 * rate));
  const bool is_zero_or_one = values.size() == 2 && values[0].number == 0 && positive.number == 1;
  if (!is_zero_or_one) target.positive = positive.text;
  return target;
}

Target chosen_positive(const LabelTally& labels, const std::vector<LabelValue>& values,
                       const std::string& positive) {
  LabelTally wanted;
  wanted.counts.emplace(trimmed(positive), 1);
  for (const LabelValue& value : values) {
    if (is_among(value, values_of(wanted))) return one_against_rest(labels, values, value);
  }
  throw InputError("--positive {} never occurs in column {}, which has {}", in_quotes(positive),
                   label_name(labels), some_of(texts_of(values)));
}

void warn_of_lookalikes(const LabelTally& labels, const std::vector<LabelValue>& values,
                        const Log& log) {
  std::map<std::string, std::string> seen;
  for (const LabelValue& value : values) {
    std::string plain = lower_case(value.text);
    if (plain.ends_with('.')) plain.pop_back();
    const auto [other, is_new] = seen.emplace(plain, value.text);
    if (is_new) continue;
    log.warn("column {} has both {} and {}, which count as different classes", label_name(labels),
             in_quotes(other->second), in_quotes(value.text));
    return;
  }
}

Target class_target(const LabelTally& labels, const std::vector<LabelValue>& values) {
  if (labels.width > 1 || labels.counts.size() == LabelTally::kMaxDistinct) {
    throw InputError("column {} has too many labels for classes: {}", label_name(labels),
                     labels.width > 1 ? fmt::format("{} in a row", labels.width)
                                      : fmt::format("{} or more", LabelTally::kMaxDistinct));
  }
  Target target{.task = Task::kClasses,
                .loss = "cross_entropy",
                .outputs = std::ssize(values),
                .reason = fmt::format("{} classes: {}", values.size(), some_of(texts_of(values)))};
  const NumberSummary& numbers = labels.numbers;
  const bool counts_from_zero = labels.words == 0 && numbers.are_integers && numbers.low == 0 &&
                                numbers.high + 1 == static_cast<double>(values.size());
  if (!counts_from_zero) target.classes = texts_of(values);
  return target;
}

void require_numbers(const LabelTally& labels) {
  if (labels.words == 0) return;
  throw InputError("column {} is to be predicted as a number, but has the label {}",
                   label_name(labels), in_quotes(labels.first_word));
}

Target regression_target(const LabelTally& labels, std::string loss) {
  require_numbers(labels);
  const NumberSummary& numbers = labels.numbers;
  return {.task = Task::kRegression,
          .loss = std::move(loss),
          .outputs = labels.width,
          .center = numbers.mean,
          .spread = numbers.deviation(),
          .reason = fmt::format("a number from {:.7g} to {:.7g}", numbers.low, numbers.high)};
}

Target probability_target(const LabelTally& labels, const std::vector<LabelValue>& values) {
  if (labels.words > 0 || labels.numbers.low < 0 || labels.numbers.high > 1) {
    throw InputError("column {} has the labels {}: say with --positive which one counts as 1",
                     label_name(labels), some_of(texts_of(values)));
  }
  return binary_target(labels, labels.numbers.mean, "a probability");
}

}  // namespace

Target choose_target(const LabelTally& labels, const TargetChoices& choices, const Log& log) {
  const std::vector<LabelValue> values = values_of(labels);
  if (values.size() < 2) {
    throw InputError("there is nothing to learn: the label in column {} is always {}",
                     label_name(labels), values.empty() ? "missing" : in_quotes(values[0].text));
  }
  const bool may_be_binary = choices.loss.empty() || choices.loss == "binary_cross_entropy";
  if (choices.positive) {
    if (!may_be_binary) throw InputError("--positive does not go with --loss {}", choices.loss);
    return chosen_positive(labels, values, *choices.positive);
  }
  if (may_be_binary && values.size() == 2) {
    return one_against_rest(labels, values, likely_positive(values[0], values[1]));
  }
  if (choices.loss == "binary_cross_entropy") return probability_target(labels, values);
  if (choices.loss == "cross_entropy") return class_target(labels, values);
  if (!choices.loss.empty()) return regression_target(labels, choices.loss);

  const bool do_repeat = label_count(labels) >= kFewestRowsOfAClass * std::ssize(values);
  const bool are_few = values.size() <= kMostNumberedClasses;
  if (labels.words > labels.numbers.count || (labels.words > 0 && are_few)) {
    if (!are_few && !do_repeat) {
      throw InputError("column {} is no label: it is text that seldom repeats, such as {}",
                       label_name(labels), in_quotes(labels.first_word));
    }
    warn_of_lookalikes(labels, values, log);
    return class_target(labels, values);
  }
  if (labels.width > 1 || !labels.numbers.are_integers || !are_few || !do_repeat) {
    return regression_target(labels, "mse");
  }
  Target target = class_target(labels, values);
  target.reason += "; for an amount, pass --loss mse";
  return target;
}

std::optional<double> loss_weight_for(const Target& target, const LabelTally& labels) {
  const double spread = target.spread;
  if (target.task != Task::kRegression || (spread > 1e-2 && spread < 1e6)) return std::nullopt;
  if (spread < 1e-15 || spread > 1e15) {
    throw InputError(
        "the labels in column {} vary by about {:.3g}, and float32 cannot add up squares of that "
        "size; save them in other units",
        label_name(labels), spread);
  }
  const bool is_squared = target.loss == "mse" || (target.loss == "huber" && spread < 1);
  return 1 / (is_squared ? spread * spread : spread);
}

void admit_eval_labels(Target& target, const LabelTally& train, const LabelTally& eval,
                       bool may_grow) {
  if (target.task == Task::kOwnLoss) return;
  if (target.task == Task::kRegression) return require_numbers(eval);
  const std::vector<LabelValue> known = values_of(train);
  std::vector<LabelValue> unknown = values_of(eval);
  std::erase_if(unknown, [&](const LabelValue& value) { return is_among(value, known); });
  if (unknown.empty()) return;
  const bool are_class_numbers = target.task == Task::kClasses && target.classes.empty() &&
                                 eval.words == 0 && eval.numbers.low >= 0 &&
                                 eval.numbers.high < static_cast<double>(target.outputs);
  if (are_class_numbers) return;
  if (target.task == Task::kClasses && may_grow && unknown.size() < values_of(eval).size()) {
    target.classes = texts_of(known);
    for (const LabelValue& value : unknown) target.classes.push_back(value.text);
    target.outputs = std::ssize(target.classes);
    target.reason += fmt::format("; only the eval rows have {}", some_of(texts_of(unknown)));
  } else if (target.task == Task::kClasses || known.size() == 2) {
    throw InputError("in column {}, --eval has the labels {}, but the training rows have {}",
                     label_name(train), some_of(texts_of(unknown)), some_of(texts_of(known)));
  }
}

}  // namespace shoal::init
