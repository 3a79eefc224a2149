#include "worker/graph/undeclared_type.h"
#include "worker/lower/all_rules.h"
#include "worker/program/sequence.h"

// Branches are chosen and loops unrolled here, so gradients and back ends need know of neither.

namespace shoal::lowering {
namespace {

bool is_true(const Call& call, Value condition) {
  if (condition.size() != 1 || is_sequence(condition)) {
    throw InputError("the condition has shape {}, not one element", to_string(condition.shape()));
  }
  return call.content(condition).to_vector<double>()[0] != 0;
}

void require_outputs(const Graph& subgraph, size_t count) {
  if (subgraph.outputs.size() != count) {
    throw InputError("its subgraph has {} outputs, not {}", subgraph.outputs.size(), count);
  }
}

Value chosen_branch(const Call& call) {
  const Graph& branch =
      *call.node.require<Subgraph>(is_true(call, call[0]) ? "then_branch" : "else_branch");
  require_outputs(branch, call.node.outputs.size());
  return call.results(call.run(branch, {}));
}

// The state of a Loop or Scan, and what each pass adds to its other outputs.
class Passes {
 public:
  // The state follows so many other outputs of the body.
  Passes(const Call& call, std::vector<Value> state, size_t skipped)
      : state(std::move(state)),
        call_(call),
        body_(*call.node.require<Subgraph>("body")),
        skipped_(skipped) {
    if (call.node.outputs.size() < this->state.size()) throw InputError("it has too few outputs");
    require_outputs(body_, skipped + call.node.outputs.size());
    collected.resize(call.node.outputs.size() - this->state.size());
  }

  // Returns the body's first output.
  Value run(const std::vector<Value>& arguments) {
    const std::vector<Value> outputs = call_.run(body_, arguments, count++);
    auto next = outputs.begin() + static_cast<int64_t>(skipped_);
    for (Value& value : state) value = *next++;
    for (std::vector<Value>& parts : collected) parts.push_back(*next++);
    return outputs[0];
  }

  // Each output's parts along a new axis. With no pass made, `trial` stands for the arguments.
  std::vector<Value> finish(const std::vector<Value>& trial, const Axes& axes) {
    const std::vector<Value> like = count == 0 && !collected.empty() ? parts_of(trial) : state;
    std::vector<Value> results = state;
    for (size_t i = 0; i < collected.size(); ++i) {
      const int64_t axis = i < axes.size() ? axes[i] : 0;
      for (Value& part : collected[i]) {
        if (is_sequence(part)) throw InputError("it cannot stack sequences");
        part = unsqueeze(part, axis);
      }
      results.push_back(count > 0 ? concat(collected[i], axis)
                                  : narrow(unsqueeze(like[i], axis), axis, 0, 0));
    }
    return results;
  }

  std::vector<Value> state;
  std::vector<std::vector<Value>> collected;
  int64_t count = 0;

 private:
  // Values shaped like those that a pass would add.
  std::vector<Value> parts_of(const std::vector<Value>& trial) const {
    const auto first = static_cast<int64_t>(skipped_ + state.size());
    try {
      const std::vector<Value> outputs = call_.run(body_, trial);
      return {outputs.begin() + first, outputs.end()};
    } catch (const InputError&) {
      // A body that never runs need not fit its arguments. Its declared shapes have to do.
      std::vector<Value> parts;
      for (const ValueInfo& output : std::span(body_.outputs).subspan(first)) {
        if (output.dtype == kUndeclaredType) throw;
        Shape shape;
        for (const Dimension& it : output.dimensions.value_or(std::vector<Dimension>{})) {
          shape.push_back(std::max<int64_t>(it.size, 0));
        }
        parts.push_back(expand(call_.program.constant(Tensor::zeros(output.dtype, {})), shape));
      }
      return parts;
    }
  }

  const Call& call_;
  const Graph& body_;
  size_t skipped_;
};

Value unrolled_loop(const Call& call) {
  std::vector<Value> state;
  for (size_t i = 2; i < call.node.own_input_count(); ++i) state.push_back(call[i]);
  Passes passes(call, std::move(state), 1);
  const int64_t limit = call.optional(0) ? call.whole_number(0) : INT64_MAX;
  const Value yes = call.program.constant(Tensor::scalar(true));
  const auto arguments = [&] {
    std::vector<Value> values = {call.program.constant(Tensor::scalar(passes.count)), yes};
    values.insert(values.end(), passes.state.begin(), passes.state.end());
    return values;
  };
  // Without a first condition it is a `for` loop, which ignores the body's.
  Value goes_on = call.optional(1);
  while (passes.count < limit && (!call.optional(1) || is_true(call, goes_on))) {
    goes_on = passes.run(arguments());
  }
  return call.results(passes.finish(arguments(), {}));
}

std::vector<Value> scan_once(const Call& call, const std::vector<Value>& inputs) {
  const int64_t scanned = call.node.require<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) {
    throw InputError("it cannot scan {} of its {} inputs", scanned, inputs.size());
  }
  const auto setting = [&](const std::string& attribute, size_t index) {
    const Axes list = call.node.get<Axes>(attribute, {});
    return index < list.size() ? list[index] : 0;
  };
  const std::vector<Value> sources(inputs.end() - scanned, inputs.end());
  Passes passes(call, {inputs.begin(), inputs.end() - scanned}, 0);
  const int64_t length = sources[0].dimension(setting("scan_input_axes", 0));
  const auto arguments = [&] {
    std::vector<Value> values = passes.state;
    for (size_t i = 0; i < sources.size(); ++i) {
      const int64_t axis = setting("scan_input_axes", i);
      if (sources[i].dimension(axis) != length) throw InputError("its inputs differ in length");
      const bool backwards = setting(call.opset < 9 ? "directions" : "scan_input_directions", i);
      const int64_t place = backwards ? length - 1 - passes.count : passes.count;
      values.push_back(squeeze(
          length == 0 ? sum(sources[i], {axis}) : narrow(sources[i], axis, place, 1), {axis}));
    }
    return values;
  };
  while (passes.count < length) passes.run(arguments());
  for (size_t i = 0; i < passes.collected.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) std::ranges::reverse(passes.collected[i]);
  }
  return passes.finish(length == 0 ? arguments() : std::vector<Value>{},
                       call.node.get<Axes>("scan_output_axes", {}));
}

// Opset 8 scans each row of a batch by itself.
Value scan_rows(const Call& call) {
  if (call.optional(0)) throw InputError("sequence_lens is not supported");
  std::vector<std::vector<Value>> rows(call.node.outputs.size());
  for (int64_t row = 0; row < call[1].dimension(0); ++row) {
    std::vector<Value> inputs;
    for (size_t i = 1; i < call.node.own_input_count(); ++i) {
      inputs.push_back(squeeze(narrow(call[i], 0, row, 1), {0}));
    }
    const std::vector<Value> outputs = scan_once(call, inputs);
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(unsqueeze(outputs[i], 0));
  }
  std::vector<Value> results(rows.size());
  std::ranges::transform(rows, results.begin(), [](const auto& parts) { return concat(parts, 0); });
  return call.results(results);
}

}  // namespace

void add_control_rules(Rules& rules) {
  rules["If"] = chosen_branch;
  rules["Loop"] = unrolled_loop;
  rules["Scan"] = [](const Call& call) {
    return call.opset < 9 ? scan_rows(call) : call.results(scan_once(call, call.inputs()));
  };
}

}  // namespace shoal::lowering
