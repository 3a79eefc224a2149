#include "launch/init/column_profile.h"

#include <array>
#include <cctype>
#include <unordered_set>

#include "launch/init/list_format.h"
#include "launch/init/number_format.h"
#include "trainer/data/column_request.h"
#include "worker/features/feature_spec.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

// Integers with no more values than this are taken for codes, unless the table is so wide that its
// columns must be measurements, such as pixels.
constexpr int64_t kFewValues = 20;
constexpr size_t kWideTable = 100;
// Fewer rows say nothing about which values repeat.
constexpr int64_t kEnoughRows = 20;
constexpr size_t kCodeDigits = 9;
constexpr size_t kDigitsBeyondDoubles = 16;
constexpr double kSkewness = 2;
constexpr int64_t kSmallestImage = 64;
constexpr int64_t kLongestIdList = 100;
constexpr int64_t kWidestDenseVector = 2048;

constexpr std::string_view kLongIntegers = "long integers";

enum class Choice { kNone, kId, kNumber };

bool names_an_id(std::string_view name) {
  constexpr auto kIdWords = std::to_array<std::string_view>(
      {"ids", "key", "code", "zip", "zipcode", "postcode", "sku", "user", "item"});
  constexpr auto kOtherWords = std::to_array<std::string_view>(
      {"acid", "aid", "bid", "fluid", "grid", "humid", "invalid", "lipid", "liquid", "mid", "paid",
       "prepaid", "rapid", "repaid", "solid", "unpaid", "valid"});
  const std::vector<std::string> words = words_of(name);
  if (words.empty()) return false;
  const std::string& last = words.back();
  return words.front() == "id" || std::ranges::count(kIdWords, last) > 0 ||
         (last.ends_with("id") && std::ranges::count(kOtherWords, last) == 0);
}

bool names_an_amount(std::string_view name) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"amount", "assets", "balance", "budget", "bytes", "cost", "duration", "gdp", "income",
       "population", "price", "profit", "revenue", "salary", "sales", "size", "total", "volume"});
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && std::ranges::count(kWords, words.back()) > 0;
}

bool has_range(const std::string& name) {
  try {
    return expand_ranges({name}) != std::vector{name};
  } catch (const InputError&) {
    return true;
  }
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

// How the cells of a column are written.
struct Spelling {
  std::unordered_set<std::string_view> distinct;  // Without the gaps.
  std::vector<double> values;
  int64_t words = 0;
  std::string_view first_word;
  int64_t first_word_row = INT64_MAX;
  int64_t booleans = 0;
  bool has_leading_zeros = false;
  bool has_only_digits = true;  // Or a sign before them.
  size_t shortest = SIZE_MAX;
  size_t longest = 0;

  int64_t present() const { return std::ssize(values) + words; }
};

Spelling read_cells(const std::vector<std::string>& cells, const std::vector<int64_t>& rows,
                    NumberSummary& numbers) {
  Spelling spelling;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string_view cell = cells[i];
    const std::optional<double> number = read_number(cell);
    if (!number) {
      if (rows[i] < spelling.first_word_row) {
        spelling.first_word = cell;
        spelling.first_word_row = rows[i];
      }
      spelling.distinct.insert(cell);
      ++spelling.words;
      continue;
    }
    numbers.add(*number);
    if (std::isnan(*number)) continue;
    spelling.values.push_back(*number);
    if (const std::optional<bool> truth = parse_boolean(cell)) {
      spelling.distinct.insert(*truth ? "true" : "false");
      ++spelling.booleans;
      continue;
    }
    spelling.distinct.insert(cell);
    const std::string_view digits = cell.substr(cell[0] == '-' ? 1 : 0);
    spelling.has_only_digits &= is_digits(digits);
    spelling.has_leading_zeros |= cell.size() > 1 && cell[0] == '0' && is_digits(cell);
    spelling.shortest = std::min(spelling.shortest, digits.size());
    spelling.longest = std::max(spelling.longest, digits.size());
  }
  return spelling;
}

// Decides about one column of one value a row.
class ColumnJudge {
 public:
  ColumnJudge(const Sample& sample, const SampledColumn& column, int64_t max_bad_rows,
              ColumnProfile& profile)
      : sample_(sample),
        column_(column),
        profile_(profile),
        spelling_(read_cells(column.cells, sample.row_numbers, profile.numbers)) {
    profile.distinct = std::ssize(spelling_.distinct);
    profile.is_numeric =
        spelling_.words == 0 ||
        (has_stray_words() && static_cast<double>(spelling_.words) <=
                                  static_cast<double>(max_bad_rows) * sampled_share());
    profile.is_boolean = profile.is_numeric && has_only_booleans();
  }

  void decide(Choice choice, const Log& log) {
    if (spelling_.present() == 0) return leave_out("it is empty");
    const std::optional<ListFormat> list =
        column_.is_list       ? measure_lists(spelling_.distinct, SampledColumn::kItemSeparator)
        : profile_.is_numeric ? std::nullopt
                              : find_list_format(spelling_.distinct);
    if (list && (choice != Choice::kId || column_.is_list)) return as_list(*list, choice);
    if (choice == Choice::kId) return as_id("as --id says");
    if (choice == Choice::kNumber) {
      if (profile_.is_numeric) return as_number();
      throw InputError("--number {}: the column has {}, which is not a finite number; {}",
                       column_.name, first_word_and_place(), remedy());
    }
    if (profile_.distinct == 1 && !profile_.is_mark()) {
      if (profile_.numbers.gaps > 0) return as_id("a mark");
      return leave_out(fmt::format("always {}", in_quotes(*spelling_.distinct.begin())));
    }
    if (!profile_.is_numeric) return decide_on_text(log);
    // As ids, "True" and "true" would differ, and each program writes its own.
    if (profile_.is_boolean) return as_number();
    if (is_row_number()) return leave_out("it numbers the rows");
    const std::string_view sign = sign_of_an_id();
    if (sign.empty()) return as_number();
    if (!is_unique()) return as_id(sign);
    leave_out("an id that differs in every row");
    if (sign != kLongIntegers) return;
    log.warn(
        "column {} is left out, because its long integers differ in every row, as ids do; if they "
        "are amounts or times, pass it with --number",
        in_quotes(column_.name));
  }

 private:
  void as_list(const ListFormat& list, Choice choice) {
    const NumberSummary& numbers = profile_.numbers = list.numbers;
    profile_.is_numeric = numbers.gaps == 0;
    profile_.is_list = true;
    if (!column_.is_list) profile_.separator = list.separator;
    if (choice == Choice::kNumber && !profile_.is_numeric) {
      throw InputError("--number {}: the column's lists hold more than numbers", column_.name);
    }
    const bool is_image = list.shortest == list.longest && list.longest >= kSmallestImage &&
                          numbers.high <= UINT8_MAX && !names_an_id(column_.name);
    const bool is_vector =
        choice == Choice::kNumber || (choice == Choice::kNone && profile_.is_numeric &&
                                      (!numbers.are_integers || is_image || list.has_booleans));
    profile_.use = is_vector ? ColumnUse::kVector : ColumnUse::kIdList;
    const bool keeps_all = is_vector || sample_.is_libsvm;
    profile_.row_shape = {keeps_all ? list.longest : std::min(list.usual, kLongestIdList)};
    profile_.reason = fmt::format("up to {} items", profile_.width());
    if (!column_.is_list) profile_.reason += " with " + in_quotes(list.separator) + " between";
  }

  void decide_on_text(const Log& log) {
    const bool is_nearly_numbers = has_stray_words() || are_formatted_numbers(spelling_.distinct);
    if (is_unique()) {
      leave_out(is_nearly_numbers
                    ? fmt::format("{} is not a number", in_quotes(spelling_.first_word))
                    : "text that differs in every row");
    } else {
      as_id("text");
    }
    if (!is_nearly_numbers) return;
    log.warn("column {} is {}: it looks like numbers, but has {}; {}", in_quotes(column_.name),
             is_unique() ? "left out" : "taken for ids", first_word_and_place(), remedy());
  }

  std::string first_word_and_place() const {
    return fmt::format("{} at {}", in_quotes(spelling_.first_word),
                       sample_.describe_row(spelling_.first_word_row));
  }

  // For a column that its words keep from being numbers.
  std::string remedy() const {
    if (are_formatted_numbers(spelling_.distinct)) {
      return "save it as plain numbers, with no currency sign, percent sign or thousands separator";
    }
    if (!has_stray_words()) return "correct or empty such cells";
    const double rows = std::ceil(static_cast<double>(spelling_.words) / sampled_share());
    return fmt::format("correct or empty such cells, or skip their rows with --max-bad-rows {}{}",
                       static_cast<int64_t>(rows), sampled_share() < 1 ? " or more" : "");
  }

  bool has_only_booleans() const {
    return spelling_.booleans > 0 && profile_.numbers.are_integers && profile_.numbers.low >= 0 &&
           profile_.numbers.high <= 1;
  }

  bool has_stray_words() const {
    return (profile_.distinct > kFewValues || has_only_booleans()) &&
           spelling_.words * 10 < spelling_.present();
  }

  // Ids fill their range evenly, which is then 3.5 deviations wide, and are not all round.
  bool are_amounts() const {
    constexpr double kWidestEvenRange = 4.5;
    if (names_an_amount(column_.name)) return true;
    if (spelling_.longest >= kDigitsBeyondDoubles || profile_.distinct <= kFewValues) return false;
    const NumberSummary& numbers = profile_.numbers;
    const auto is_round = [](double value) { return std::fmod(value, 1000) == 0; };
    return std::ranges::all_of(spelling_.values, is_round) ||
           (is_unique() && numbers.high - numbers.low > kWidestEvenRange * numbers.deviation());
  }

  double sampled_share() const {
    return static_cast<double>(sample_.sampled_rows) / static_cast<double>(sample_.rows);
  }

  // A sample shows the fewer repeats, the smaller its share of the rows.
  bool is_unique() const {
    const auto present = static_cast<double>(spelling_.present());
    return spelling_.present() >= kEnoughRows &&
           present - static_cast<double>(profile_.distinct) < 0.02 * present * sampled_share();
  }

  bool is_row_number() const {
    const NumberSummary& numbers = profile_.numbers;
    // A lone column must be what the label depends on.
    return sample_.columns.size() > 1 && numbers.are_integers &&
           profile_.distinct == sample_.sampled_rows && sample_.rows >= kEnoughRows &&
           numbers.high - numbers.low < static_cast<double>(sample_.rows);
  }

  std::string_view sign_of_an_id() const {
    if (!profile_.numbers.are_integers) return "";
    if (spelling_.has_leading_zeros) return "leading zeros";
    if (names_an_id(column_.name)) return "by its name";
    if (!spelling_.has_only_digits) return "";
    if (spelling_.shortest >= kCodeDigits || spelling_.longest >= kDigitsBeyondDoubles) {
      return are_amounts() ? "" : kLongIntegers;
    }
    // Two values are as well a number as an id.
    const bool has_few = profile_.distinct > 2 && profile_.distinct <= kFewValues &&
                         spelling_.present() >= profile_.distinct * kEnoughRows;
    return has_few && sample_.columns.size() <= kWideTable ? "few integers" : "";
  }

  // A long tail to the right, from about 0. Counts may use small negative numbers as marks.
  bool is_skewed() const {
    const NumberSummary& numbers = profile_.numbers;
    if (numbers.high < 20 || numbers.low < -0.01 * numbers.high) return false;
    double cubes = 0;
    for (const double value : spelling_.values) {
      cubes += std::pow((value - numbers.mean) / numbers.deviation(), 3);
    }
    return sample_.columns.size() <= kWideTable &&
           cubes / static_cast<double>(numbers.count) > kSkewness;
  }

  void as_number() {
    const NumberSummary& numbers = profile_.numbers;
    profile_.use = is_skewed() ? ColumnUse::kSkewedNumber : ColumnUse::kNumber;
    profile_.reason = profile_.is_boolean
                          ? "true is 1 and false 0"
                          : fmt::format("from {:.7g} to {:.7g}", numbers.low, numbers.high);
    profile_.reason += missing(numbers.gaps);
    if (spelling_.words > 0) {
      profile_.reason +=
          fmt::format("; rows with words such as {} are skipped", in_quotes(spelling_.first_word));
    }
    for (const double value : spelling_.values) {
      profile_.logarithms.add(std::log1p(std::max(value, 0.0)));
    }
    for (int64_t i = 0; i < numbers.gaps; ++i) profile_.logarithms.add(0);
  }

  void as_id(std::string_view sign) {
    profile_.use = ColumnUse::kId;
    profile_.reason =
        fmt::format("{}; {} {}{}", sign, profile_.distinct,
                    profile_.distinct == 1 ? "value" : "values", missing(profile_.numbers.gaps));
  }

  void leave_out(std::string reason) { profile_.reason = std::move(reason); }

  std::string missing(int64_t gaps) const {
    if (gaps == 0) return "";
    const double share = static_cast<double>(gaps) / static_cast<double>(column_.cells.size());
    return fmt::format(", {:.2g}% missing", std::min(100 * share, 99.0));
  }

  const Sample& sample_;
  const SampledColumn& column_;
  ColumnProfile& profile_;
  Spelling spelling_;
};

void decide_on_array(const SampledColumn& column, Choice choice, ColumnProfile& profile) {
  constexpr double kLargestMeasurement = 65535;
  const NumberSummary& numbers = profile.numbers = column.numbers;
  profile.is_numeric = !column.is_text;
  const bool seems_ids =
      numbers.are_integers && (names_an_id(column.name) || numbers.high > kLargestMeasurement);
  if (column.width() == 0) {
    profile.reason = "it is empty";
  } else if (column.is_text || choice == Choice::kId || (seems_ids && choice == Choice::kNone)) {
    profile.use = ColumnUse::kId;
    profile.reason = fmt::format("{} a row", column.width());
  } else {
    profile.use = ColumnUse::kVector;
    profile.reason = fmt::format("{} numbers a row, from {:.7g} to {:.7g}", column.width(),
                                 numbers.low, numbers.high);
  }
}

// Its rows come both as vectors and as lists of indices and values, of which a model needs one.
void choose_libsvm_form(std::vector<ColumnProfile>& profiles) {
  const auto vector = std::ranges::find(profiles, "features", &ColumnProfile::name);
  const bool is_dense =
      vector != profiles.end() && !vector->is_ignored && vector->width() <= kWidestDenseVector;
  for (ColumnProfile& profile : profiles) {
    if (profile.is_ignored || profile.use == ColumnUse::kLeftOut) continue;
    profile.is_sparse = profile.name == "features";
    if (profile.name == "qid" || profile.is_sparse != is_dense) {
      profile.use = ColumnUse::kLeftOut;
      profile.reason = profile.name == "qid" ? "it groups the rows"
                       : is_dense            ? "'features' holds the same"
                                             : "'indices' and 'values' hold the same";
    } else if (profile.name == "indices") {
      profile.use = ColumnUse::kIdList;
    } else {
      profile.use = ColumnUse::kVector;
      if (!is_dense) profile.weighs = "indices";
    }
  }
}

std::vector<Choice> choices_by_column(const Sample& sample, const ColumnChoices& choices) {
  std::vector<std::string> names;
  names.reserve(sample.columns.size());
  for (const SampledColumn& column : sample.columns) names.push_back(column.name);
  std::vector<Choice> chosen(names.size(), Choice::kNone);
  const auto choose = [&](const std::string& flag, const auto& given, Choice choice) {
    for (const std::string& name : expand_ranges(given)) {
      Choice& slot =
          chosen[data::ColumnRequest::find({name, flag}, names, "the data, less its label,")];
      if (slot != Choice::kNone && slot != choice) {
        throw InputError("{} {}: another flag names that column too", flag, name);
      }
      slot = choice;
    }
  };

  choose("--id", choices.ids, Choice::kId);
  choose("--number", choices.numbers, Choice::kNumber);
  return chosen;
}

}  // namespace

std::string_view ColumnProfile::kind() const {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"number", "skewed number", "vector", "id", "list of ids", "left out"});
  return kKinds[static_cast<size_t>(use)];
}

std::vector<ColumnProfile> profile_columns(const Sample& sample, const ColumnChoices& choices,
                                           const Log& log) {
  const std::vector<Choice> chosen = choices_by_column(sample, choices);
  std::vector<ColumnProfile> profiles(chosen.size());
  for (size_t i = 0; i < chosen.size(); ++i) {
    const SampledColumn& column = sample.columns[i];
    ColumnProfile& profile = profiles[i] = {.name = column.name, .row_shape = column.row_shape};
    profile.is_ignored = column.is_ignored || has_range(column.name);
    if (profile.is_ignored) {
      profile.reason =
          column.is_ignored ? "as --ignore says" : "a job reads its name as a range, so rename it";
    } else if (column.width() == 1) {
      ColumnJudge(sample, column, choices.max_bad_rows, profile).decide(chosen[i], log);
    } else {
      decide_on_array(column, chosen[i], profile);
    }
  }
  if (sample.is_libsvm) choose_libsvm_form(profiles);
  return profiles;
}

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  unsigned char previous = ' ';
  for (const unsigned char letter : name) {
    const auto is_in_word = [](unsigned char it) { return it >= 0x80 || std::isalnum(it) != 0; };
    if (is_in_word(letter)) {
      if (!is_in_word(previous) || (std::islower(previous) != 0 && std::isupper(letter) != 0)) {
        words.emplace_back();
      }
      words.back() += static_cast<char>(std::tolower(letter));
    }
    previous = letter;
  }
  return words;
}

}  // namespace shoal::init
