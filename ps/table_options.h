#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

namespace shoal::ps {

// The numbers of these two appear in stored formats.
enum class Eviction : uint8_t { kNone = 0, kOldest = 1, kRarest = 2 };
enum class RowStorage : uint8_t { kFloat32 = 0, kFloat16 = 1, kBfloat16 = 2 };

// Which rows a table keeps, and how. All but `storage` are for dynamic tables. A limit of 0 is
// none, and holds for the whole table, however many servers share it.
struct TableOptions {
  // A key gets a row in the step that pushes it for this many times.
  int64_t admit_after = 1;
  // A row is removed when this many steps have not written it.
  int64_t max_age = 0;
  int64_t max_rows = 0;
  int64_t max_bytes = 0;
  // What makes room in a full table. With none, a step that needs room is refused.
  Eviction evict = Eviction::kNone;
  // Of the weights. Optimizer state is always float32.
  RowStorage storage = RowStorage::kFloat32;

  bool operator==(const TableOptions&) const = default;
};

using TableOption = std::variant<int64_t, std::string>;
using NamedTableOptions = std::map<std::string, TableOption>;

inline constexpr std::array<std::string_view, 6> kTableOptionNames = {
    "admit_after", "max_age", "max_rows", "max_bytes", "evict", "storage"};

// Sets the named options on top of `base`. Throws InputError for an unknown name, or a value of the
// wrong type or out of range. `validate(ParameterConfig)` checks that they fit together.
TableOptions make_table_options(const NamedTableOptions& named, TableOptions base = {});

// The options that differ from the defaults, as `make_table_options` takes them.
NamedTableOptions named_options(const TableOptions& options);

// The names that users type. fmt prints the enums with them.
std::string_view format_as(Eviction eviction);
std::string_view format_as(RowStorage storage);

}  // namespace shoal::ps
