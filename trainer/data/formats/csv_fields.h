#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/format.h"

namespace shoal::data {

// The syntax of one record: a line, except that a quoted field may hold line ends. Arrow's parser
// cannot say where a record began, and takes a quote that follows a space for part of the value.

struct OpenQuote : InputError {
  OpenQuote() : InputError("a field starts with a quote that is not closed") {}
};

// Of the record that `text` starts with, with its line end. Nothing if `text` ends within quotes
// or, unless it `is_whole`, before a line end. Throws OpenQuote for a quote that cannot be meant as
// one.
std::optional<size_t> record_size(std::string_view text, char delimiter, bool is_whole);

// The first line of `text` without its line end, if it has no quote.
std::optional<std::string_view> plain_line(std::string_view text);

// Whether a record has nothing but spaces and delimiters.
bool is_blank_record(std::string_view record, char delimiter);

// Sets `fields` to those of the record that `text` starts with, which is rewritten to hold them.
// Spaces inside quotes are always kept.
void split_record(std::span<char> text, char delimiter, Spaces spaces,
                  std::vector<std::string_view>& fields);

}  // namespace shoal::data
