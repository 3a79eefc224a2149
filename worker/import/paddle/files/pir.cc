#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "worker/import/paddle/files/pir_ops.h"
#include "worker/import/paddle/files/program_file.h"

namespace shoal::paddle {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

// A block takes six levels.
constexpr int kMaxJsonDepth = 256;

// Parsing does not recurse, but all that walks the result does.
void check_json_depth(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    if (depth > kMaxJsonDepth) throw InputError("it passes the limit of {} levels", kMaxJsonDepth);
  }
}

std::string tag_of(const Json& item) { return item.at("#").get<std::string>(); }

const Json::array_t& items_of(const Json& parent, const char* key) {
  static const Json::array_t none;
  return parent.contains(key) ? parent.at(key).get_ref<const Json::array_t&>() : none;
}

OpAttribute pir_list(const std::vector<OpAttribute>& items) {
  Shape integers;
  std::vector<double> reals;
  Names texts;
  for (const OpAttribute& item : items) {
    if (const auto* flag = std::get_if<bool>(&item)) integers.push_back(int64_t{*flag});
    if (const auto* integer = std::get_if<int64_t>(&item)) integers.push_back(*integer);
    if (const auto* real = std::get_if<double>(&item)) reals.push_back(*real);
    if (const auto* text = std::get_if<std::string>(&item)) texts.push_back(*text);
  }
  if (integers.size() == items.size()) return integers;
  if (reals.size() == items.size()) return reals;
  if (texts.size() == items.size()) return texts;
  return "a mixed list";
}

OpAttribute pir_attribute(const Json& from) {
  if (from.is_boolean()) return from.get<bool>();
  if (from.is_number_integer()) return from.get<int64_t>();
  if (from.is_number()) return from.get<double>();
  if (from.is_string()) return from.get<std::string>();
  if (from.is_array()) {
    std::vector<OpAttribute> items(from.size());
    std::transform(from.begin(), from.end(), items.begin(), pir_attribute);
    return pir_list(items);
  }
  if (from.contains("VD")) {
    const auto word = from.at("VD").get<std::string>();
    return word == "NaN" ? double{NAN} : word.starts_with('-') ? -HUGE_VAL : HUGE_VAL;
  }
  if (!from.contains("D")) return from.dump();
  const std::string tag = tag_of(from);
  if (tag == "0.a_f32" || tag == "0.a_f64") return from.at("D").get<double>();
  if (tag == "1.a_place") return from.at("D").dump();
  // The name of its type comes first.
  return pir_attribute(tag == "1.a_scalar" ? from.at("D").at(1) : from.at("D"));
}

Variable pir_variable(const Json& type) {
  const std::string tag = tag_of(type);
  if (tag != "0.t_dtensor" && tag != "1.t_dense_tensor_array") return {Variable::Kind::kOther};
  const std::map<std::string, DType> dtypes = {
      {"0.t_bool", DType::kBool},    {"0.t_i8", DType::kInt8},     {"0.t_ui8", DType::kUint8},
      {"0.t_i16", DType::kInt16},    {"0.t_i32", DType::kInt32},   {"0.t_i64", DType::kInt64},
      {"0.t_f16", DType::kFloat16},  {"0.t_f32", DType::kFloat32}, {"0.t_f64", DType::kFloat64},
      {"0.t_bf16", DType::kBfloat16}};
  Variable variable{tag == "0.t_dtensor" ? Variable::Kind::kTensor : Variable::Kind::kTensorArray};
  const auto dtype = dtypes.find(tag_of(type.at("D").at(0)));
  if (dtype != dtypes.end()) variable.dtype = dtype->second;
  variable.shape = type.at("D").at(1).get<Shape>();
  if (variable.shape->size() > kMaxRank) {
    throw InputError("a value passes the limit of {} dimensions", kMaxRank);
  }
  return variable;
}

// "1.add" as "pd_op.add".
std::string pir_op_name(const std::string& tag) {
  const std::map<std::string, std::string> dialects = {
      {"0.", "builtin."}, {"1.", "pd_op."}, {"2.", "cf."}, {"3.", "custom_op."}};
  const auto dialect = dialects.find(tag.substr(0, 2));
  return dialect == dialects.end() ? tag : dialect->second + tag.substr(2);
}

// Gives each value a variable named after its number, and a list of values one for each item.
class PirReader {
 public:
  explicit PirReader(ProgramDesc& program) : program_(program) {}

  int64_t read_region(const Json& region) {
    if (items_of(region, "blocks").size() != 1) throw InputError("a region must have one block");
    const Json& from = region.at("blocks").at(0);
    const int64_t index = std::ssize(program_.blocks);
    program_.blocks.emplace_back();
    Block block;
    for (const Json& argument : items_of(from, "args")) {
      const Names names = define(argument.at("#").get<int64_t>(), argument.at("TT"), "", block);
      block.arguments.insert(block.arguments.end(), names.begin(), names.end());
    }
    for (const Json& op : items_of(from, "ops")) {
      block.ops.push_back(tag_of(op) == "p" ? read_parameter(op, block) : read_op(op, block));
    }
    program_.blocks[index] = std::move(block);
    return index;
  }

 private:
  // Of all operands and results, whose lists could otherwise multiply a small file.
  static constexpr size_t kMaxMentions = 4'000'000;

  Names define(int64_t id, const Json& type, const std::string& given_name, Block& block) {
    const std::string name = given_name.empty() ? fmt::format("%{}", id) : given_name;
    Names& names = names_[id] = {};
    if (tag_of(type) != "0.t_vec") {
      if (tag_of(type) == "NULL") return {};
      block.variables[names.emplace_back(name)] = pir_variable(type);
      return names;
    }
    for (const Json& item : items_of(type, "D")) {
      block.variables[names.emplace_back(fmt::format("{}.{}", name, names.size()))] =
          pir_variable(item);
    }
    return names;
  }

  Names operand(const Json& from) {
    const auto id = from.at("%").get<int64_t>();
    if (id == 0) return {};
    const auto found = names_.find(id);
    if (found == names_.end()) throw InputError("value {} is read before it is defined", id);
    mentions_ += found->second.size();
    if (mentions_ > kMaxMentions)
      throw InputError("it passes the limit of {} operands", kMaxMentions);
    return found->second;
  }

  Op read_parameter(const Json& from, Block& block) {
    const auto name = from.at("A").at(3).get<std::string>();
    const Names names =
        define(from.at("O").at("%").get<int64_t>(), from.at("O").at("TT"), name, block);
    Variable& variable = block.variables[name];
    const Json flags = from.value("OA", Json{1, 0, 1});
    variable.is_persistable = flags.at(0) != 0;
    variable.is_trainable = flags.at(1) == 0 && flags.at(2) != 0;
    return {.type = "builtin.parameter", .outputs = {{"Out", names}}};
  }

  Op read_op(const Json& from, Block& block) {
    Op op{pir_op_name(tag_of(from))};
    for (const Json& attribute : items_of(from, "A")) {
      op.attributes[attribute.at("N").get<std::string>()] = pir_attribute(attribute.at("AT"));
    }
    const PirOps::Signature signature = signatures_.find(op.type);
    const Json::array_t& operands = items_of(from, "I");
    for (size_t i = 0; i < operands.size(); ++i)
      add_to_slot(op.inputs, signature.inputs, i, operand(operands[i]));
    Shape blocks;
    for (const Json& region : items_of(from, "regions")) blocks.push_back(read_region(region));
    if (!blocks.empty()) op.attributes["sub_block"] = blocks;
    const auto* name = signature.type == "feed" ? op.find<std::string>("name") : nullptr;
    const Json::array_t& results = items_of(from, "O");
    for (size_t i = 0; i < results.size(); ++i) {
      const auto id = results[i].at("%").get<int64_t>();
      // An op that works in place writes its operand again.
      if (i == 0 && !signature.overwritten.empty()) {
        names_[id] = names_in(op.inputs, signature.overwritten);
      } else {
        define(id, results[i].at("TT"), name != nullptr ? *name : "", block);
      }
      add_to_slot(op.outputs, signature.outputs, i, names_[id]);
    }
    return op;
  }

  // A last slot whose name ends in * takes all the rest.
  static void add_to_slot(Slots& slots, const Names& slot_names, size_t index,
                          const Names& values) {
    const bool is_rest =
        !slot_names.empty() && slot_names.back().ends_with('*') && index + 1 >= slot_names.size();
    if (!is_rest) {
      slots.push_back(
          {index < slot_names.size() ? slot_names[index] : std::to_string(index), values});
      return;
    }
    if (index + 1 == slot_names.size())
      slots.push_back({slot_names.back().substr(0, slot_names.back().size() - 1)});
    slots.back().values.insert(slots.back().values.end(), values.begin(), values.end());
  }

  ProgramDesc& program_;
  PirOps signatures_;
  std::unordered_map<int64_t, Names> names_;
  size_t mentions_ = 0;
};

}  // namespace

ProgramDesc parse_pir(std::string_view text, const std::string& source) {
  ProgramDesc program{.source = source, .format = "Paddle PIR", .producer = "Paddle"};
  try {
    check_json_depth(text);
    const Json root = Json::parse(text);
    if (!root.contains("base_code") || root.at("base_code").at("magic") != "pir") {
      throw InputError("it lacks the mark \"pir\"");
    }
    PirReader(program).read_region(root.at("program").at("regions").at(0));
  } catch (const Json::exception& error) {
    throw InputError("{} is no readable Paddle PIR program: {:.200}", source, error.what());
  } catch (const InputError& error) {
    throw InputError("{} is no readable Paddle PIR program: {}", source, error.what());
  }
  return program;
}

}  // namespace shoal::paddle
