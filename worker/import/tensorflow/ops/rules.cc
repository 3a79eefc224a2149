#include "worker/import/tensorflow/ops/rules.h"

#include <fmt/ranges.h>

#include <ranges>

namespace shoal::tf::ops {
namespace {

std::vector<std::string> words_of(std::string_view text, char separator) {
  std::vector<std::string> words;
  for (const auto word : std::views::split(text, separator))
    words.emplace_back(word.begin(), word.end());
  return words;
}

}  // namespace

const Expr& Call::operator[](size_t index) const {
  if (index >= inputs.size()) throw InputError("input {} is missing", index);
  return inputs[index];
}

Exprs Call::range(size_t first, size_t count) const {
  if (count == 0 || count > inputs.size() || first > inputs.size() - count) {
    throw InputError("{} inputs are too few", inputs.size());
  }
  const auto part = std::span(inputs).subspan(first, count);
  return {part.begin(), part.end()};
}

Expr Call::scalar(size_t index) const { return as_scalar(to_int64((*this)[index])); }

Expr Call::list(size_t index) const {
  const Expr values = flat(to_int64((*this)[index]));
  if (values.size(0) > 2 * kMaxDimensions) throw InputError("input {} is too long", index);
  return values;
}

int64_t Call::constant(size_t index) const {
  const Shape values = constants(index);
  if (values.size() != 1) throw InputError("input {} must be one number", index);
  return values[0];
}

Shape Call::constants(size_t index) const {
  if (!(*this)[index].content) throw InputError("input {} must be a constant", index);
  return list(index).known().value();
}

Exprs Call::along_axis(size_t index, const Expr& x,
                       const std::function<Exprs(int64_t)>& translate) const {
  if ((*this)[index].content) return translate(constant(index));
  const int64_t rank = x.rank();
  // The lookup refuses an axis that `x` has not.
  const Expr chosen = gather(x.integers(axes_between(0, rank)), scalar(index), 0);
  const std::function<Exprs(int64_t)> from = [&](int64_t axis) {
    if (axis >= rank - 1) return translate(axis);
    return choose(
        equal(chosen, axis), [&] { return translate(axis); }, [&] { return from(axis + 1); });
  };
  return from(0);
}

DType Call::dtype(std::string_view key, DType fallback) const {
  return node.attributes.contains(key) ? dtype(key) : fallback;
}

std::string Call::choice(std::string_view key, const std::vector<std::string>& choices) const {
  std::string value = node.get(key, choices[0]);
  if (std::ranges::count(choices, value) == 0) {
    throw InputError("attribute '{}' is '{}', not one of {}", key, value, fmt::join(choices, ", "));
  }
  return value;
}

bool Call::has_channels_first() const {
  const std::string format =
      choice("data_format", {"NHWC", "NDHWC", "CHANNELS_LAST", "NCHW", "NCDHW", "CHANNELS_FIRST"});
  return format.starts_with("NC") || format == "CHANNELS_FIRST";
}

Exprs Call::as(std::string_view op, Exprs operands) const {
  NodeDef other = node;
  other.op = op;
  return as(other, std::move(operands));
}

Exprs Call::as(const NodeDef& other, Exprs operands) const {
  return rules_.at(other.op).rule(Call(other, std::move(operands), rules_));
}

void Rules::add(std::string_view ops, std::string_view outputs, const Rule& rule) {
  Entry entry{.rule = rule};
  for (const std::string& output : words_of(outputs, ' ')) {
    const std::vector<std::string> parts = words_of(output, '*');
    entry.outputs.push_back({parts[0], parts.size() > 1 ? parts[1] : ""});
  }
  for (const std::string& op : words_of(ops, ' ')) entries_[op] = entry;
}

void Rules::add(std::string_view ops, const std::function<Expr(const Call&)>& rule) {
  add(ops, "output", [rule](const Call& call) { return Exprs{rule(call)}; });
}

const Rules::Entry& Rules::at(std::string_view op) const {
  const auto found = entries_.find(op);
  if (found == entries_.end()) throw InputError("the op {} is not supported", op);
  return found->second;
}

}  // namespace shoal::tf::ops
