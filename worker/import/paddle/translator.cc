#include "worker/import/paddle/translator.h"

#include <ranges>

#include "worker/import/paddle/lod.h"
#include "worker/import/paddle/ops/emit.h"
#include "worker/import/paddle/translate.h"

namespace shoal::paddle {
namespace {

// Integer parameters of no more elements are sizes, axes or indices, which rules need to see.
constexpr int64_t kLargestSetting = 16;

std::vector<std::string> all_names(const Slots& slots) {
  std::vector<std::string> names;
  for (const Slot& slot : slots) names.insert(names.end(), slot.values.begin(), slot.values.end());
  return names;
}

int64_t column_of(const Op& op) {
  const auto* column = op.find<int64_t>("col");
  return column == nullptr ? 0 : *column;
}

const std::string& only_name(const Op& op, const Slots& slots, std::string_view slot) {
  const std::vector<std::string>& names = names_in(slots, slot);
  if (names.size() != 1)
    throw InputError("a {} op has {} variables in {}", op.type, names.size(), slot);
  return names[0];
}

std::optional<Tensor> as_setting(const TensorSource& data) {
  if (is_floating(data.dtype()) || size_of(data.dtype()) < 4 || data.size() > kLargestSetting) {
    return std::nullopt;
  }
  try {
    return data.load();
  } catch (const InputError&) {
    // The weights are missing, which matters only to one who runs the model.
    return std::nullopt;
  }
}

}  // namespace

Translator::Translator(const ProgramDesc& program, const Rules& rules, const ImportOptions& options)
    : program_(program),
      rules_(rules),
      options_(options),
      graph_(program.source, program.format, options) {}

Shape Translator::blocks_of(const Op& op) {
  if (const auto* one = op.find<int64_t>("sub_block")) return {*one};
  const auto* several = op.find<Shape>("sub_block");
  return several == nullptr ? Shape{} : *several;
}

// With each block used once, the work is bounded by the size of the file.
void Translator::check_nesting(int64_t index, size_t depth, std::vector<bool>& is_used) const {
  if (index < 0 || index >= std::ssize(program_.blocks) || is_used[index]) {
    throw InputError("block {} is missing or used twice", index);
  }
  if (depth >= GraphBuilder::kMaxDepth) {
    throw InputError("its blocks pass the limit of {} levels", GraphBuilder::kMaxDepth);
  }
  is_used[index] = true;
  for (const Op& op : block(index).ops) {
    for (const int64_t inner : blocks_of(op)) check_nesting(inner, depth + 1, is_used);
  }
}

void Translator::add_usage(int64_t index, Usage& usage) const {
  Usage own;
  for (const Op& op : block(index).ops) {
    for (const int64_t inner : blocks_of(op)) add_usage(inner, own);
    for (const std::string& name : all_names(op.inputs)) ++own.reads[name];
    for (const std::string& name : all_names(op.outputs)) own.written.insert(name);
  }
  for (const auto& [name, count] : own.reads) usage.reads[name] += count;
  for (const std::string& name : own.written) {
    if (!block(index).variables.contains(name)) usage.written.insert(name);
  }
}

Op Translator::with_written_slot(Op op) {
  Usage inside;
  for (const int64_t index : blocks_of(op)) add_usage(index, inside);
  Slot slot{std::string(kWrittenSlot)};
  for (const std::string& name : inside.written) {
    const Variable* declared = declaration(name);
    const bool is_data = declared == nullptr || declared->kind != Variable::Kind::kOther;
    const bool is_read =
        usage_.reads[name] > inside.reads[name] || std::ranges::count(options_.fetch, name) > 0;
    if (find(name) != nullptr || (is_data && is_read)) slot.values.push_back(name);
  }
  // A ProgramDesc's own list of them says no more, and PIR's results have another slot.
  std::erase_if(op.outputs,
                [](const Slot& it) { return it.name == "Out" || it.name == kWrittenSlot; });
  op.outputs.push_back(std::move(slot));
  return op;
}

const Variable* Translator::declaration(const std::string& name) const {
  for (const Scope& scope : std::views::reverse(scopes_)) {
    const auto found = scope.block->variables.find(name);
    if (found != scope.block->variables.end()) return &found->second;
  }
  return nullptr;
}

const Binding* Translator::find(const std::string& name) {
  for (const Scope& scope : std::views::reverse(scopes_)) {
    const auto found = scope.values.find(name);
    if (found != scope.values.end()) return found->second.wire ? &found->second : nullptr;
  }
  const auto parameter = program_.parameters.find(name);
  if (parameter == program_.parameters.end()) return nullptr;
  if (!weights_.contains(name)) {
    const Variable* declared = declaration(name);
    const bool is_trained = declared == nullptr || declared->is_trainable;
    const std::optional<Tensor> setting = as_setting(*parameter->second);
    const Wire wire = setting ? graph_.constant(*setting)
                              : graph_.weight(name, parameter->second,
                                              is_trained ? InitializerMark::kParameter
                                                         : InitializerMark::kBuffer);
    weights_[name] = {wire};
  }
  return &weights_[name];
}

Binding Translator::read(const std::string& name) {
  const Binding* value = find(name);
  if (value == nullptr) throw InputError("variable '{}' is read, but has no value", name);
  return *value;
}

Wires Translator::run_block(int64_t index, const std::function<void()>& before,
                            const std::function<Wires()>& after) {
  scopes_.push_back({&block(index)});
  try {
    before();
    for (const Op& op : block(index).ops) run_op(op);
    Wires results = after();
    scopes_.pop_back();
    return results;
  } catch (...) {
    scopes_.pop_back();
    throw;
  }
}

// Sizes in a declaration may be those of one run, so only its rank is believed.
Wire Translator::as_declared(Wire wire, const std::string& name) {
  const Variable* declared = declaration(name);
  const bool has_shape = declared != nullptr && declared->shape;
  if (!wire.dimensions && has_shape && !declared->shape->empty() && !wire.is_sequence) {
    wire.dimensions.emplace(declared->shape->size());
  }
  // Before Paddle 2.5, and in Paddle Lite, every tensor had a dimension.
  if (wire.dimensions && wire.rank() == 0 && !wire.is_sequence &&
      (!has_shape || *declared->shape == Shape{1})) {
    return unsqueeze(graph_, wire, {0});
  }
  return wire;
}

// The value of each output variable, or none where the rule set none.
Wires Translator::apply(const Rule& rule, Call& call) {
  call.lod = inherited_lod(call);
  rule(call);
  Wires results;
  for (const Slot& slot : call.op.outputs) {
    const auto found = call.results_.find(slot.name);
    const bool is_set = found != call.results_.end() && found->second.size() == slot.values.size();
    for (size_t i = 0; i < slot.values.size(); ++i) {
      results.push_back(is_set ? as_declared(found->second[i], slot.values[i]) : Wire{});
    }
  }
  return results;
}

void Translator::run_op(const Op& listed) {
  const Op op = blocks_of(listed).empty() ? listed : with_written_slot(listed);
  const std::vector<std::string> sources = all_names(op.inputs);
  const std::vector<std::string> targets = all_names(op.outputs);
  const std::string& type = op.source_type.empty() ? op.type : op.source_type;
  graph_.set_origin(targets.empty() ? type : fmt::format("{}:{}", type, targets[0]));
  Wires inputs;
  for (const std::string& name : sources) {
    if (const Binding* value = find(name)) inputs.push_back(value->wire);
  }
  Call call(*this, op);
  std::function<Wires()> translation;
  if (const auto rule = rules_.find(op.type); rule != rules_.end()) {
    translation = [&, rule] { return apply(rule->second, call); };
  }
  const Wires results = graph_.attempt(type.starts_with("pd_op.") ? type : "paddle." + type, inputs,
                                       targets.size(), translation);
  const std::set<std::string_view> operands(sources.begin(), sources.end());
  for (size_t i = 0; i < targets.size(); ++i) {
    // An operand that is listed as a result too, as batch norm's mean is, keeps its value.
    if (results[i] || !operands.contains(targets[i])) write(targets[i], {results[i], call.lod});
  }
}

std::map<const Op*, Binding> Translator::declare_inputs() {
  std::vector<const Op*> feeds;
  for (const Op& op : block(0).ops) {
    if (op.type == "feed") feeds.push_back(&op);
  }
  std::ranges::stable_sort(feeds, {}, [](const Op* op) { return column_of(*op); });
  const std::set<std::string> sequences = variables_with_lod(block(0));
  std::map<const Op*, Binding> values;
  for (const Op* op : feeds) {
    const std::string& name = only_name(*op, op->outputs, "Out");
    const Variable* found = declaration(name);
    const Variable declared = found == nullptr ? Variable{} : *found;
    if (declared.shape && !declared.dtype) {
      throw InputError("input '{}' has an unsupported element type", name);
    }
    input_names_.insert(name);
    graph_.set_origin(name);
    ValueInfo info{name, declared.dtype.value_or(DType::kFloat32)};
    if (declared.shape) info.dimensions = dimensions_of(*declared.shape);
    if (sequences.contains(name)) {
      values[op] = sequence_input(graph_, info, declared.lod_level, options_);
      continue;
    }
    // Paddle holds an input to no declared size, and some of its ops change rank with the sizes.
    if (const auto offered = options_.offered.find(name);
        offered != options_.offered.end() && !offered->second.empty() &&
        (!declared.shape || declared.shape->size() == offered->second.size())) {
      info.dimensions = dimensions_of(offered->second);
      if (!declared.shape || declared.shape->front() != offered->second[0])
        info.dimensions->front() = {};
    }
    values[op] = {graph_.input(std::move(info))};
  }
  return values;
}

GraphBuilder::NamedWires Translator::outputs_of(
    const std::vector<std::pair<const Op*, Binding>>& fetches) {
  GraphBuilder::NamedWires outputs;
  std::set<std::string> taken = input_names_;
  for (const auto& [op, value] : fetches) {
    const Call call(*this, *op);
    std::string name = call.text("name", only_name(*op, op->inputs, "X").c_str());
    // A reused buffer's name may be an input's or another output's too.
    if (!taken.insert(name).second || weights_.contains(name)) {
      name += fmt::format(".output_{}", outputs.size());
    }
    graph_.set_origin(name);
    outputs.emplace_back(name, as_output(graph_, value));
  }
  if (outputs.empty()) throw InputError("it has no fetch op: save it as an inference model");
  return outputs;
}

Graph Translator::translate() {
  std::vector<bool> is_used(program_.blocks.size());
  check_nesting(0, 0, is_used);
  add_usage(0, usage_);
  for (const auto& [name, data] : program_.parameters) graph_.reserve(name);
  scopes_.push_back({&block(0)});
  const std::map<const Op*, Binding> feeds = declare_inputs();
  std::vector<std::pair<const Op*, Binding>> fetches;
  for (const Op& op : block(0).ops) {
    if (op.type == "feed") {
      write(only_name(op, op.outputs, "Out"), feeds.at(&op));
    } else if (op.type == "fetch") {
      fetches.emplace_back(&op, read(only_name(op, op.inputs, "X")));
    } else {
      run_op(op);
    }
  }
  std::ranges::stable_sort(fetches, {}, [](const auto& it) { return column_of(*it.first); });
  const GraphBuilder::NamedWires outputs = outputs_of(fetches);
  GraphBuilder::NamedWires named;
  for (const std::string& name : options_.fetch) {
    const Binding* value = input_names_.contains(name) ? nullptr : find(name);
    if (value != nullptr) named.emplace_back(name, as_output(graph_, *value));
  }
  Graph graph = graph_.finish(outputs, named);
  graph.producer = program_.producer;
  return graph;
}

Graph translate(const ProgramDesc& program, const Rules& rules, const ImportOptions& options) {
  try {
    return Translator(program, rules, options).translate();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(program.source)) throw;
    throw InputError("{}: {}", program.source, error.what());
  }
}

}  // namespace shoal::paddle
