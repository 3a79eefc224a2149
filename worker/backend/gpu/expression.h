#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "worker/backend/view.h"

namespace shoal::gpu {

// One value that a kernel works out for each element of its loop.
struct Term {
  enum class Kind : uint8_t {
    kLoad,      // The element of `view`.
    kPosition,  // That element's offset. The view has no buffer.
    kAddress,   // A pointer to the first element of `view`, which is not of the loop's shape.
    kCode,      // Device code, in which $0 to $9 stand for the operands.
  };

  Kind kind;
  View view;
  std::string code;
  std::vector<int> operands;  // Earlier terms.

  bool follows_loop() const { return kind == Kind::kLoad || kind == Kind::kPosition; }
  bool reads_whole_array() const;
  bool operator==(const Term&) const = default;
};

// A value as a recipe for each of its elements. It is stored only when that saves memory traffic.
struct Expression {
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<Term> terms;
  int result = 0;

  // The view that it only reads, if that is all it does.
  const View* as_view() const;
  // Arrays of its own size that it reads.
  int full_reads() const;
  // The order of the axes in which it is cheapest to walk: that of what it reads.
  Axes preferred_order() const;
};

Expression load(const View& view);
Expression position(const Shape& shape, const Shape& strides);
// The index along `axis`.
Expression coordinate(const Shape& shape, int64_t axis);
Expression address(const View& view);
Expression literal(const Tensor& element);
// The operands are broadcast against each other.
Expression compute(DType dtype, std::string code, const std::vector<Expression>& operands);
// An elementwise op.
Expression compute(Op op, DType dtype, const std::vector<Expression>& operands);

// `source` rearranged to `shape`, by doing the same to each of its views. None if one cannot be.
using Rearrangement = std::function<std::optional<View>(const View&)>;
std::optional<Expression> rearranged(Expression source, Shape shape, const Rearrangement& change);
Expression broadcast(Expression source, const Shape& shape);

// Adds those of `source` that `terms` lacks, and returns where each of them is.
std::vector<int> merge_terms(std::vector<Term>& terms, const std::vector<Term>& source);

// Whether every element of `view` has a place of its own.
bool is_full(const View& view);
// With the meaningless strides of dimensions of size 1 set to 0, so that equal views compare equal.
View normalized(View view);

// Spellings in device code.
std::string_view type_name(DType dtype);
std::string op_name(Op op);

}  // namespace shoal::gpu
