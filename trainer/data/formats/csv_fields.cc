#include "trainer/data/formats/csv_fields.h"

#include <algorithm>

#include "worker/features/text.h"

namespace shoal::data {
namespace {

bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool is_padding(char c, char delimiter) { return c != delimiter && (c == ' ' || c == '\t'); }

size_t after_padding(std::string_view text, size_t at, char delimiter) {
  while (at < text.size() && is_padding(text[at], delimiter)) ++at;
  return at;
}

size_t field_end(std::string_view text, size_t at, char delimiter) {
  while (at < text.size() && text[at] != delimiter && !is_line_end(text[at])) ++at;
  return at;
}

// The size of `text` if there is none. Fields are too short for a call of memchr to pay.
size_t closing_quote(std::string_view text, size_t opening) {
  for (size_t at = opening + 1; at < text.size(); ++at) {
    if (text[at] != '"') continue;
    if (at + 1 == text.size() || text[at + 1] != '"') return at;
    ++at;
  }
  return text.size();
}

// Moves the value of the quoted field at `at` to `out`, which is not after it, and passes the
// quotes.
char* unquote(std::string_view text, size_t& at, char* out) {
  for (++at; at < text.size(); ++at) {
    if (text[at] == '"') {
      ++at;
      if (at == text.size() || text[at] != '"') break;
    }
    *out++ = text[at];
  }
  return out;
}

}  // namespace

std::optional<std::string_view> plain_line(std::string_view text) {
  std::string_view line = text.substr(0, text.find('\n'));
  line = line.substr(0, line.find('\r'));
  return line.find('"') == line.npos ? std::optional(line) : std::nullopt;
}

std::optional<size_t> record_size(std::string_view text, char delimiter, bool is_whole) {
  // Most lines have no quote. The limit is for files whose lines end in a carriage return alone.
  const std::string_view start = text.substr(0, 8192);
  const std::optional<std::string_view> line = plain_line(start);
  size_t at = line && line->size() < start.size() ? line->size() : 0;
  for (; at < text.size(); ++at) {
    at = after_padding(text, at, delimiter);
    if (at < text.size() && text[at] == '"') {
      const size_t closing = closing_quote(text, at);
      if (closing == text.size() && is_whole) throw OpenQuote();
      if (closing == text.size()) return std::nullopt;
      const std::string_view quoted = text.substr(at, closing - at);
      at = after_padding(text, closing + 1, delimiter);
      // Two stray quotes would otherwise merge the rows between them into one field.
      if (field_end(text, at, delimiter) > at && std::ranges::any_of(quoted, is_line_end)) {
        throw OpenQuote();
      }
    }
    at = field_end(text, at, delimiter);
    if (at < text.size() && text[at] != delimiter)
      return at + (text.substr(at, 2) == "\r\n" ? 2 : 1);
  }
  return is_whole ? std::optional(text.size()) : std::nullopt;
}

bool is_blank_record(std::string_view record, char delimiter) {
  return std::ranges::all_of(
      record, [&](char c) { return c == delimiter || c == ' ' || c == '\t' || is_line_end(c); });
}

void split_record(std::span<char> text, char delimiter, Spaces spaces,
                  std::vector<std::string_view>& fields) {
  const std::string_view view(text.data(), text.size());
  fields.clear();
  for (size_t at = 0;; ++at) {
    const size_t begin = at;
    at = after_padding(view, at, delimiter);
    if (at < view.size() && view[at] == '"') {
      char* out = unquote(view, at, text.data() + begin);
      const size_t after = at;
      at = field_end(view, after, delimiter);
      const std::string_view rest = view.substr(after, at - after);
      if (!trimmed(rest).empty()) out = std::ranges::copy(rest, out).out;
      fields.emplace_back(text.data() + begin, out);
    } else {
      at = field_end(view, at, delimiter);
      const std::string_view field = view.substr(begin, at - begin);
      fields.push_back(spaces == Spaces::kKeep ? field : trimmed(field));
    }
    if (at == view.size() || view[at] != delimiter) return;
  }
}

}  // namespace shoal::data
