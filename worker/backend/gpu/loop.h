#pragma once

#include "worker/backend/gpu/expression.h"

namespace shoal::gpu {

// Where a loop puts one of its terms.
struct Store {
  enum class Kind : uint8_t {
    kPlain,    // In `view`, which is of the loop's shape.
    kReduce,   // The same, but combined by `op` along the axes on which the view's stride is 0.
    kScatter,  // At `offset` from the start of `view`, combined atomically by `op`.
  };

  Kind kind = Kind::kPlain;
  View view;
  int value = 0;
  int offset = 0;
  Op op = Op::kAdd;
};

// One pass over `shape`, which becomes one kernel. Its reductions are all along the same axes.
struct Loop {
  Shape shape;
  Axes order;  // From the outermost to the innermost, without those of size 1.
  std::vector<Term> terms;
  std::vector<Store> stores;

  const Store* first(Store::Kind kind) const;
};

Loop store_loop(const Expression& value, const View& target);
// `target` has size 1 along the axes to reduce.
Loop reduce_loop(const Expression& value, Op op, const View& target);
Loop scatter_loop(const Expression& value, const Expression& offset, Op op, const View& target);

// Makes `loop` do the work of `next` too, if that is possible and spares a pass over an array.
bool absorb(Loop& loop, const Loop& next);

}  // namespace shoal::gpu
