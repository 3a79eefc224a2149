#pragma once

#include <algorithm>

#include "common/error.h"
#include "launch/job/value.h"

namespace shoal::launch {

// Runs another part's check of `table`. Its error gains the place of the item that it names.
template <typename Check>
auto checked_at(const Value& table, const Check& check) {
  try {
    return check();
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    const auto named = std::ranges::find_if(table.items, [&](const Value& item) {
      return message.starts_with(item.key) ||
             message.find(fmt::format("'{}'", item.name)) != std::string_view::npos;
    });
    const Value& culprit = named != table.items.end() ? *named : table;
    if (message.starts_with("data.")) throw InputError("{}: {}", culprit.place, message);
    culprit.fail(message);
  }
}

}  // namespace shoal::launch
