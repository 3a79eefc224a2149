#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/optimizer/config.h"
#include "common/shape.h"
#include "ps/table_options.h"

namespace shoal::ps {

// How the values of a new row are drawn. A kind ignores the fields of the others.
struct RowInit {
  enum class Kind : uint8_t { kNormal = 0, kUniform = 1, kConstant = 2 };

  Kind kind = Kind::kConstant;
  double mean = 0;
  double std = 0;
  double low = 0;
  double high = 0;
  double value = 0;

  static RowInit normal(double mean, double std) {
    return {.kind = Kind::kNormal, .mean = mean, .std = std};
  }
  static RowInit uniform(double low, double high) {
    return {.kind = Kind::kUniform, .low = low, .high = high};
  }
  static RowInit constant(double value) { return {.kind = Kind::kConstant, .value = value}; }

  bool operator==(const RowInit&) const = default;
};

// The numbers appear in stored formats.
enum class ParameterKind : uint8_t {
  kDense = 0,
  // Keys are the row numbers, from 0 to shape[0] - 1.
  kStaticTable = 1,
  // Any int64 key. A row is stored from its first update.
  kDynamicTable = 2,
};

// Nested sequences over a tensor's first dimension, outermost first. Each level holds offsets into
// the next, and the last into the rows.
using Lod = std::vector<std::vector<int64_t>>;

// A float32 tensor that the servers hold and update.
struct ParameterConfig {
  std::string name;
  ParameterKind kind = ParameterKind::kDense;
  // A table's first dimension counts its rows (a dynamic table ignores it), and the others are one
  // row's. A table of shape [rows] has rows of one element.
  Shape shape;
  OptimizerConfig optimizer;
  // New rows of a dynamic table are a pure function of `init`, `seed`, `name` and the key.
  RowInit init;
  uint64_t seed = 0;
  // The key of a table's row that is never updated, and that bags skip. In a dynamic table it is
  // always zeros, and is key 0 unless this names another or `pads_key_zero` is false.
  std::optional<int64_t> padding_row;
  bool pads_key_zero = true;
  TableOptions table;
  Lod lod;

  bool is_table() const { return kind != ParameterKind::kDense; }
  // Elements in one row of a table.
  int64_t row_width() const { return element_count(std::span(shape).subspan(1)); }

  bool operator==(const ParameterConfig&) const = default;
};

// Throws InputError, naming the parameter, for a config that the servers cannot hold.
void validate(const ParameterConfig& config);

std::optional<int64_t> padding_key(const ParameterConfig& config);

// The bytes of a table's row with its optimizer state.
int64_t record_bytes(const ParameterConfig& config);

// The most rows that `max_rows` and `max_bytes` allow a table, if it has either.
std::optional<int64_t> row_limit(const ParameterConfig& config);

// What changes about a parameter besides its buffers. It is the same on every server.
struct ParameterState {
  int64_t version = 0;  // Counts the changes that named the parameter.
  int64_t optimizer_steps = 0;

  bool operator==(const ParameterState&) const = default;
};

}  // namespace shoal::ps
