#include "worker/import/paddle/lite/import.h"

#include <fmt/ranges.h>

#include "worker/import/paddle/lite/declarations.h"
#include "worker/import/paddle/lite/lite_rules.h"
#include "worker/import/paddle/translate.h"
#include "worker/import/paddle/translator.h"

namespace shoal::paddle {
namespace {

Graph graph_of_parameters(const StoredModel& model, const ImportOptions& options) {
  GraphBuilder graph(model.program.source, model.program.format, options);
  GraphBuilder::NamedWires outputs;
  for (const StoredParameter& it : model.parameters) {
    outputs.emplace_back(
        it.name, graph.weight(it.name, decoded_weight(it, {}), InitializerMark::kParameter));
    if (options.listing == nullptr) continue;
    options.listing->push_back(
        {.type = "ParamDesc",
         .outputs = {{"Out", {it.name}}},
         .attributes = {{"model_version", std::to_string(it.model_version)},
                        {"tensor_version", std::to_string(it.tensor_version)},
                        {"lod_level", std::to_string(it.lod_level)},
                        {"lod", fmt::format("{}", it.lod)},
                        {"dtype", fmt::format("{}", it.data->dtype())},
                        {"dims", to_string(it.data->shape())}}});
  }
  return graph.finish(outputs);
}

// The part that an accelerator would take over is an ordinary block. A quantised one is left, and
// so refused, because only the accelerator knows where it rounds.
void inline_subgraphs(ProgramDesc& program) {
  const auto is_quantized = [](const Op& op) {
    return std::ranges::any_of(op.attributes,
                               [](const auto& it) { return it.first.ends_with("0_scale"); });
  };
  std::vector<Op> ops;
  std::vector<bool> is_spent(program.blocks.size());
  for (Op& op : program.blocks[0].ops) {
    const auto* index = op.find<int64_t>("sub_block");
    if (op.type != "subgraph" || index == nullptr || *index <= 0 ||
        *index >= std::ssize(program.blocks) || is_spent[*index] ||
        std::ranges::any_of(program.blocks[*index].ops, is_quantized)) {
      ops.push_back(std::move(op));
      continue;
    }
    is_spent[*index] = true;
    Block& block = program.blocks[*index];
    std::ranges::move(block.ops, std::back_inserter(ops));
    block.ops.clear();
  }
  program.blocks[0].ops = std::move(ops);
}

// Some converters give each variable one writer, so a loop's state has a second name inside the
// loop. A write_back copies that to the first, which it lists among its inputs.
Op write_back_copy(const Op& op, const std::string& from, const std::string& to) {
  const std::string kind =
      names_in(op.inputs, "Src_LoDTensor").empty() ? "_LoDTensorArray" : "_LoDTensor";
  return {.type = "assign",
          .inputs = {{"X", names_in(op.inputs, from + kind)}},
          .outputs = {{"Out", names_in(op.inputs, to + kind)}}};
}

// The second name is read after the loop, which may make no pass, so it needs a first value too.
void replace_write_backs(ProgramDesc& program) {
  std::map<int64_t, std::vector<Op>> starts;  // By the block of the loop's body.
  for (int64_t index = 0; index < std::ssize(program.blocks); ++index) {
    for (Op& op : program.blocks[index].ops) {
      if (op.type != "write_back") continue;
      starts[index].push_back(write_back_copy(op, "Dst", "Src"));
      op = write_back_copy(op, "Src", "Dst");
    }
  }
  for (Block& block : program.blocks) {
    for (Op& op : std::exchange(block.ops, {})) {
      const Shape body = op.type == "while" ? Translator::blocks_of(op) : Shape{};
      if (!body.empty()) {
        std::ranges::move(std::exchange(starts[body[0]], {}), std::back_inserter(block.ops));
      }
      block.ops.push_back(std::move(op));
    }
  }
}

void require_parameters(const StoredModel& model) {
  if (!model.is_directory_form || !model.parameters.empty()) return;
  for (const auto& [name, variable] : model.program.blocks[0].variables) {
    if (!variable.is_persistable || name == "feed" || name == "fetch") continue;
    throw InputError("{} has no weights: it needs param.nb or {}.nb beside __model__.nb",
                     model.program.source, name);
  }
}

}  // namespace

Graph import_lite(const Path& path, const ImportOptions& options) {
  StoredModel model = read_stored_model(path);
  ProgramDesc& program = model.program;
  if (program.blocks.empty()) return graph_of_parameters(model, options);
  if (options.listing != nullptr) list_ops(program, *options.listing);
  require_parameters(model);
  const QuantizedWeights quantized = find_quantized_weights(model);
  for (const StoredParameter& parameter : model.parameters) {
    program.parameters[parameter.name] = decoded_weight(parameter, quantized);
  }
  inline_subgraphs(program);
  replace_write_backs(program);
  redeclare_variables(program, options);
  Rules rules = standard_rules();
  add_fused_rules(rules);
  add_int8_rules(rules, quantized);
  return translate(program, rules, options);
}

}  // namespace shoal::paddle
