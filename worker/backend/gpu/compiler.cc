#include "worker/backend/gpu/compiler.h"

#include "worker/backend/gpu/indexing.h"
#include "worker/backend/gpu/products.h"

namespace shoal::gpu {
namespace {

using Kind = Buffer::Kind;

// A value with several readers is worked out again by each, as long as it is no dearer than this.
constexpr int kMostRepeatedReads = 2;
constexpr size_t kMostRepeatedTerms = 24;
constexpr size_t kMostTerms = 64;
// Below this size a kernel's launch costs more than any arithmetic that it could spare another.
constexpr int64_t kLeastElementsToHoistFrom = 1 << 18;

bool is_product(Op op) { return op >= Op::kMatMul && op <= Op::kConvWeightGradient; }
bool only_rearranges(Op op) { return op >= Op::kStopGradient && op <= Op::kSlice; }

class Compiler {
 public:
  Compiler(const Program& program, const std::vector<Value>& outputs, Precision precision)
      : program_(program),
        outputs_(outputs),
        precision_(precision),
        uses_(program.count_uses(outputs)),
        facts_(program.size()),
        values_(program.size()) {
    result_.outputs.resize(outputs.size());
  }

  Compiled compile() {
    gather_facts();
    for (ValueId id = 0; id < program_.size(); ++id) {
      if (program_[id].op == Op::kInput) {
        values_[id] = load(add_input(id));
      } else if (uses_[id] > 0 && !facts_[id].is_in_epilogue) {
        values_[id] = emit(id);
        if (is_worth_storing(id)) store(id);
      }
      for (const size_t index : facts_[id].outputs) add_output(id, index);
    }
    return std::move(result_);
  }

 private:
  struct Facts {
    std::vector<size_t> outputs;  // Those that it is.
    bool feeds_product = false;
    bool is_convolved = false;
    bool needs_choices = false;
    bool is_in_epilogue = false;  // A later instruction emits it.
    std::optional<View> choices;
  };

  void gather_facts() {
    for (size_t i = 0; i < outputs_.size(); ++i) facts_[outputs_[i].id()].outputs.push_back(i);
    for (ValueId id = program_.size() - 1; id >= 0; --id) {
      const Op op = program_[id].op;
      const std::vector<ValueId>& inputs = program_[id].inputs;
      if (uses_[id] == 0) continue;
      if (is_product(op)) {
        for (const ValueId input : {inputs[0], inputs[1]}) {
          facts_[input].feeds_product = true;
          facts_[input].is_convolved |= op != Op::kMatMul;
        }
      }
      if (only_rearranges(op) && op != Op::kSlice) {
        facts_[inputs[0]].feeds_product |= facts_[id].feeds_product;
      }
      if (op == Op::kMaxPoolGradient) facts_[inputs[1]].needs_choices = true;
      if (starts_with_product(id)) facts_[inputs[0]].is_in_epilogue = true;
    }
  }

  // Whether `id` ends a chain of a matrix product, perhaps a bias, and perhaps a rectifier.
  bool starts_with_product(ValueId id) const {
    const Instruction& last = program_[id];
    if (last.op != Op::kRelu && last.op != Op::kAdd) return false;
    const Instruction& source = program_[last.inputs[0]];
    if (uses_[last.inputs[0]] > 1 || source.shape != last.shape || last.shape.size() != 2 ||
        element_count(last.shape) == 0) {
      return false;
    }
    if (last.op == Op::kRelu) {
      return source.op == Op::kMatMul ||
             (source.op == Op::kAdd && starts_with_product(last.inputs[0]));
    }
    const Shape& bias = program_[last.inputs[1]].shape;
    return source.op == Op::kMatMul && !bias.empty() && bias.back() == last.shape[1] &&
           element_count(bias) == bias.back();
  }

  bool is_narrow(ValueId id) const {
    return precision_ == Precision::kBfloat16 && facts_[id].feeds_product &&
           facts_[id].outputs.empty();
  }

  bool is_worth_storing(ValueId id) const {
    const Expression& value = values_[id];
    if (value.as_view() != nullptr || !facts_[id].outputs.empty()) return false;
    if (facts_[id].feeds_product || value.terms.size() > kMostTerms) return true;
    return uses_[id] > 1 &&
           (value.full_reads() > kMostRepeatedReads || value.terms.size() > kMostRepeatedTerms);
  }

  void store(ValueId id) {
    const Expression& value = values_[id];
    const Axes order = facts_[id].is_convolved ? channels_last_order(std::ssize(value.shape))
                                               : value.preferred_order();
    values_[id] = load(plan_.dense(value, order, is_narrow(id)));
  }

  // The value of `id`, for a reader that spreads it over `shape`.
  const Expression& spread(ValueId id, const Shape& shape) {
    const Expression& value = values_[id];
    const int64_t size = element_count(shape);
    if (size >= kLeastElementsToHoistFrom && size >= 4 * element_count(value.shape) &&
        value.as_view() == nullptr && value.full_reads() > 0) {
      store(id);
    }
    return value;
  }

  View add_input(ValueId id) {
    View view = plan_.allocate(program_[id].dtype, program_[id].shape, Kind::kLasting);
    result_.inputs.push_back(uses_[id] > 0 ? view.buffer : -1);
    return view;
  }

  void add_output(ValueId id, size_t index) {
    const Expression& value = values_[id];
    const View* given = value.as_view();
    const bool is_ready = given != nullptr && given->is_row_major() &&
                          plan_.buffer(*given).kind == Kind::kTemporary &&
                          plan_.buffer(*given).bytes == given->size() * size_of(given->dtype) &&
                          !plan_.buffer(*given).is_narrow;
    const View view =
        is_ready ? *given : plan_.allocate(value.dtype, value.shape, Kind::kTemporary);
    if (!is_ready) plan_.add(store_loop(value, view));
    result_.outputs[index] = view.buffer;
    values_[id] = load(view);
  }

  Expression emit(ValueId id) {
    const Instruction& instruction = program_[id];
    const auto input = [&](size_t index) -> const Expression& {
      return values_[instruction.inputs[index]];
    };
    if (element_count(instruction.shape) == 0) {
      return load(plan_.allocate(instruction.dtype, instruction.shape, Kind::kTemporary));
    }
    if (instruction.op == Op::kMatMul || starts_with_product(id)) return emit_matmul(id);
    if (is_elementwise(instruction.op)) return emit_elementwise(instruction);
    if (only_rearranges(instruction.op)) return emit_rearrangement(instruction);
    if (is_product(instruction.op)) return emit_convolution(instruction);
    switch (instruction.op) {
      case Op::kConstant: {
        const Tensor content = instruction.get<TensorSourcePtr>()->load();
        return content.size() == 1 ? literal(content) : load(plan_.constant(content));
      }
      case Op::kSliceAdd:
        return emit_slice_add(instruction);
      case Op::kConcat:
        return emit_concat(id);
      case Op::kGather:
        return gather(plan_, instruction, input(0), input(1));
      case Op::kScatter:
        return overwrite(plan_, instruction, input(0), input(1), input(2));
      case Op::kScatterAdd:
        return emit_scatter_add(instruction);
      case Op::kLookup:
        return lookup(plan_, instruction, input(0),
                      program_[instruction.inputs[1]].get<TensorSourcePtr>()->load(), input(2));
      case Op::kRandomUniform:
        return random_uniform(instruction, input(0), input(1));
      case Op::kMaxPool:
      case Op::kAveragePool:
        return emit_pool(id);
      case Op::kMaxPoolGradient:
      case Op::kAveragePoolGradient:
        return stored_image(
            id, pool_gradient(plan_, instruction, input(0), facts_[instruction.inputs[1]].choices));
      default:
        return emit_reduction(instruction.op, input(0), instruction.shape);
    }
  }

  Expression emit_elementwise(const Instruction& instruction) {
    std::vector<Expression> operands;
    operands.reserve(instruction.inputs.size());
    for (const ValueId input : instruction.inputs) {
      operands.push_back(spread(input, instruction.shape));
    }
    return compute(instruction.op, instruction.dtype, operands);
  }

  Expression emit_rearrangement(const Instruction& instruction) {
    const Shape& shape = instruction.shape;
    const Expression& x = spread(instruction.inputs[0], shape);
    const auto change = [&](const View& view) -> std::optional<View> {
      if (instruction.op == Op::kReshape) return reshaped(view, shape);
      if (instruction.op == Op::kTranspose) return transposed(view, instruction.get<Axes>());
      if (instruction.op != Op::kSlice) return expanded(view, shape);
      const auto& range = instruction.get<SliceRange>();
      return sliced(view, range, shape[range.axis]);
    };
    if (auto result = rearranged(x, shape, change)) return *std::move(result);
    const View* view = x.as_view();
    const bool stays_narrow = view != nullptr && plan_.buffer(*view).is_narrow;
    return load(*change(plan_.dense(x, row_major_order(std::ssize(x.shape)), stays_narrow)));
  }

  Expression emit_matmul(ValueId id) {
    Epilogue epilogue{.is_narrow = is_narrow(id)};
    for (; program_[id].op != Op::kMatMul; id = program_[id].inputs[0]) {
      if (program_[id].op == Op::kRelu) epilogue.has_relu = true;
      if (program_[id].op == Op::kAdd) epilogue.bias = values_[program_[id].inputs[1]];
    }
    const Instruction& product = program_[id];
    return load(add_matmul(plan_, product, values_[product.inputs[0]], values_[product.inputs[1]],
                           epilogue, precision_));
  }

  Expression emit_convolution(const Instruction& instruction) {
    const Expression& a = values_[instruction.inputs[0]];
    if (element_count(a.shape) == 0) {
      return broadcast(literal(Tensor::scalar(0.0F)), instruction.shape);
    }
    Expression result =
        load(add_convolution(plan_, instruction, a, values_[instruction.inputs[1]], precision_));
    if (instruction.inputs.size() < 3) return result;
    Shape per_channel(instruction.shape.size() - 1, 1);
    per_channel[0] = instruction.shape[1];
    const View bias = *reshaped(plan_.stored(values_[instruction.inputs[2]]), per_channel);
    return compute(Op::kAdd, instruction.dtype, {result, load(bias)});
  }

  Expression stored_image(ValueId id, const Expression& value) {
    return load(plan_.dense(value, channels_last_order(std::ssize(value.shape)), is_narrow(id)));
  }

  Expression emit_pool(ValueId id) {
    const Pooled pooled = pool(plan_, program_[id], values_[program_[id].inputs[0]]);
    Expression result = stored_image(id, pooled.value);
    if (facts_[id].needs_choices) {
      facts_[id].choices =
          plan_.dense(pooled.choices, channels_last_order(std::ssize(result.shape)));
    }
    return result;
  }

  Expression emit_reduction(Op op, const Expression& x, const Shape& shape) {
    const View result = plan_.allocate(x.dtype, shape, x.preferred_order(), plan_.kind_for(x));
    const Op combine = op == Op::kReduceSum ? Op::kAdd : op == Op::kReduceMax ? Op::kMax : Op::kMul;
    plan_.add(reduce_loop(x, combine, result));
    return load(result);
  }

  // A buffer with the value of `id` that its reader may add to. A chain of additions shares one.
  View accumulator(ValueId id, DType dtype) {
    const Expression& base = values_[id];
    const Op op = program_[id].op;
    if ((op == Op::kSliceAdd || op == Op::kScatterAdd) && uses_[id] == 1 && base.dtype == dtype &&
        base.as_view() != nullptr) {
      return *base.as_view();
    }
    View copy = plan_.allocate(dtype, base.shape, Kind::kTemporary);
    plan_.add(store_loop(base, copy));
    return copy;
  }

  Expression emit_slice_add(const Instruction& instruction) {
    const View total = accumulator(instruction.inputs[0], instruction.dtype);
    const Expression& update = values_[instruction.inputs[1]];
    const auto& range = instruction.get<SliceRange>();
    const View part = sliced(total, range, update.shape[range.axis]);
    plan_.add(store_loop(compute(Op::kAdd, instruction.dtype, {load(part), update}), part));
    return load(total);
  }

  Expression emit_scatter_add(const Instruction& instruction) {
    // There are no atomic additions of narrow integers.
    const DType dtype = is_floating(instruction.dtype) ? instruction.dtype : DType::kInt64;
    const View total = accumulator(instruction.inputs[0], dtype);
    add_scatter_add(plan_, instruction, total, values_[instruction.inputs[1]],
                    values_[instruction.inputs[2]]);
    if (dtype == instruction.dtype) return load(total);
    return compute(Op::kCast, instruction.dtype, {load(total)});
  }

  Expression emit_concat(ValueId id) {
    const Instruction& instruction = program_[id];
    const int64_t rank = std::ssize(instruction.shape);
    const bool is_image =
        rank > 3 &&
        (facts_[id].is_convolved || values_[instruction.inputs[0]].preferred_order().back() == 1);
    const View whole = plan_.allocate(instruction.dtype, instruction.shape,
                                      (is_image ? channels_last_order : row_major_order)(rank),
                                      Kind::kTemporary, is_narrow(id));
    SliceRange range{.axis = instruction.get<int64_t>()};
    for (const ValueId input : instruction.inputs) {
      const int64_t count = program_[input].shape[range.axis];
      plan_.add(store_loop(values_[input], sliced(whole, range, count)));
      range.start += count;
    }
    return load(whole);
  }

  const Program& program_;
  const std::vector<Value>& outputs_;
  Precision precision_;
  std::vector<int> uses_;
  std::vector<Facts> facts_;
  std::vector<Expression> values_;
  Compiled result_;
  Plan& plan_ = result_.plan;
};

}  // namespace

Compiled compile(const Program& program, const std::vector<Value>& outputs, Precision precision) {
  return Compiler(program, outputs, precision).compile();
}

}  // namespace shoal::gpu
