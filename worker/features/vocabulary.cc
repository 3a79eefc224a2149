#include "worker/features/vocabulary.h"

#include <algorithm>
#include <tuple>

#include "worker/features/keys.h"

namespace shoal {

Vocabulary::Vocabulary(std::vector<Word> words) : words_(std::move(words)) {
  rows_.reserve(words_.size());
  int64_t row = kFirstWordRow;
  for (const Word& word : words_) rows_.emplace(KeyHasher(word.name_space)(word.text), row++);
}

void WordCounter::add(int64_t key, const std::string& name_space, std::string_view text) {
  const auto [entry, is_new] = entries_.try_emplace(key);
  ++entry->second.count;
  if (!is_new) return;
  entry->second.word = {name_space, std::string(text)};
  if (std::ssize(entries_) > std::max<int64_t>(4 * max_words_, 1 << 18)) forget_rare_words();
}

// The Misra-Gries summary, in batches: half the entries go, and the rest pay as much as the
// commonest of those had, so that a word that arrives late can still catch up.
void WordCounter::forget_rare_words() {
  std::vector<std::pair<int64_t, int64_t>> counts_and_keys;
  counts_and_keys.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) counts_and_keys.emplace_back(entry.count, key);
  const auto middle = counts_and_keys.begin() + std::ssize(counts_and_keys) / 2;
  std::ranges::nth_element(counts_and_keys, middle);
  for (auto rare = counts_and_keys.begin(); rare <= middle; ++rare) entries_.erase(rare->second);
  for (auto& [key, entry] : entries_) entry.count -= middle->first;
}

Vocabulary WordCounter::finish() const {
  std::vector<const Entry*> ranked;
  ranked.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) ranked.push_back(&entry);
  std::ranges::sort(ranked, [](const Entry* a, const Entry* b) {
    return std::tie(b->count, a->word.name_space, a->word.text) <
           std::tie(a->count, b->word.name_space, b->word.text);
  });
  ranked.resize(std::min<int64_t>(std::ssize(ranked), max_words_));
  std::vector<Vocabulary::Word> words;
  words.reserve(ranked.size());
  for (const Entry* entry : ranked) words.push_back(entry->word);
  return Vocabulary(std::move(words));
}

}  // namespace shoal
