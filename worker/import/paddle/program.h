#pragma once

#include "worker/import/model.h"

namespace shoal::paddle {

// A Paddle program as plain data, whichever kind of file it came from. Nothing in it is trusted:
// the translator checks every name and index.

// Integers of any width, block indices among them, are int64_t, and so are the items of a list of
// bools. Floats of either width are double.
using OpAttribute = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                                 std::vector<double>, std::vector<std::string>>;

using Slot = SourceOp::Slot;
using Slots = std::vector<Slot>;

// The variables in a slot: none if it is absent.
const std::vector<std::string>& names_in(const Slots& slots, std::string_view slot);

struct Op {
  std::string type;
  Slots inputs;
  Slots outputs;
  std::map<std::string, OpAttribute, std::less<>> attributes;
  std::string source_type;  // What the file calls it, if that is not `type`.

  // Null if the attribute is absent or has another type.
  template <typename T>
  const T* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found != attributes.end() ? std::get_if<T>(&found->second) : nullptr;
  }
};

struct Variable {
  enum class Kind { kTensor, kTensorArray, kOther };

  Kind kind = Kind::kTensor;
  std::optional<DType> dtype;  // Unset if the file does not say, or Shoal has no such type.
  std::optional<Shape> shape;  // Unset if the file does not say, or says it wrongly. -1 is unknown.
  int64_t lod_level = 0;
  bool is_persistable = false;
  bool is_trainable = true;
};

struct Block {
  std::map<std::string, Variable> variables;  // Those declared here, not in an enclosing block.
  std::vector<Op> ops;
  std::vector<std::string> arguments;  // Only PIR has them.
};

struct ProgramDesc {
  std::string source;  // The file, for messages.
  std::string format;  // Such as "Paddle ProgramDesc".
  std::string producer;
  std::vector<Block> blocks;  // Execution starts at the first.
  std::map<std::string, TensorSourcePtr> parameters;
};

// The element type with that number in a ProgramDesc, if Shoal has it.
std::optional<DType> dtype_of_code(int64_t code);

// The element type with that name, such as "float32", if Shoal has it.
std::optional<DType> dtype_of_name(std::string_view name);

// The words of `text`, which single spaces separate.
std::vector<std::string> words_of(std::string_view text);

// Appends every op to `listing`, for `inspect --ops`.
void list_ops(const ProgramDesc& program, std::vector<SourceOp>& listing);

}  // namespace shoal::paddle
