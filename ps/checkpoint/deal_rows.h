#pragma once

#include <functional>
#include <vector>

#include "common/tensor_source.h"
#include "ps/layout.h"
#include "ps/shard_data.h"

namespace shoal::ps {

// Receives whole shards, in rising order.
using ShardVisitor = std::function<void(int shard, const ShardData&)>;

// A parameter's rows in an order of their own.
struct RowSources {
  std::vector<TensorSourcePtr> planes;  // Of any floating-point type.
  TensorSourcePtr keys;                 // For a dynamic table: int64, one for each row.
};

// Sorts the rows into the `wanted` shards, without a dynamic table's padding key. A parameter of
// over a gigabyte is read in up to 16 passes, which bounds the memory. Throws InputError for a
// repeated key, and what the sources throw.
void deal_rows(const RowSources& rows, const ParameterConfig& config, const Placement& placement,
               const ShardSet& wanted, const ShardVisitor& visit);

}  // namespace shoal::ps
