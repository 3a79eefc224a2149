#pragma once

#include <optional>

#include "common/log.h"
#include "launch/init/sample.h"

namespace shoal::init {

enum class ColumnUse { kNumber, kSkewedNumber, kVector, kId, kIdList, kLeftOut };

// What a column seems to be.
struct ColumnProfile {
  std::string name;
  ColumnUse use = ColumnUse::kLeftOut;
  std::string reason;  // For the user, on one line.
  bool is_ignored = false;
  Shape row_shape;  // Empty for one value a row; of a list, its length.
  bool is_list = false;
  std::optional<std::string> separator;  // Of a list that is written as text.
  bool is_sparse = false;   // libsvm's vector, which fills any input that is at least as wide.
  std::string weighs;       // Of a list of numbers: the list of ids that they belong to, if any.
  bool is_numeric = false;  // It can be read as numbers, whatever its use.
  bool is_boolean = false;  // Written as "true" and "false".
  int64_t distinct = 0;
  NumberSummary numbers;
  NumberSummary logarithms;  // Of a skewed number, as the model will get them.

  int64_t width() const { return element_count(row_shape); }
  bool is_number() const { return use == ColumnUse::kNumber || use == ColumnUse::kSkewedNumber; }
  // True or empty, where the mean would hide the gaps.
  bool is_mark() const { return is_boolean && numbers.low == 1 && numbers.gaps > 0; }
  // Such as "id" or "left out".
  std::string_view kind() const;
};

// The user's word on some columns. Names may be ranges.
struct ColumnChoices {
  std::vector<std::string> ids;
  std::vector<std::string> numbers;
  int64_t max_bad_rows = 0;  // So many words leave a column one of numbers.
};

// One for each column of the sample. Throws InputError for a choice that does not fit the data.
std::vector<ColumnProfile> profile_columns(const Sample& sample, const ColumnChoices& choices,
                                           const Log& log);

// In lower case: "userID" and "user_id" both give "user" and "id".
std::vector<std::string> words_of(std::string_view name);

}  // namespace shoal::init
