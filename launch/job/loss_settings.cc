#include "launch/job/loss_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace shoal::launch {
namespace {

std::string label_text(const Value& value) {
  if (value.type == Value::Type::kText || !value.text_value.empty()) return value.text_value;
  if (value.type == Value::Type::kFlag) return fmt::to_string(value.flag());
  if (value.type == Value::Type::kInteger) return fmt::to_string(value.integer_value);
  if (value.type == Value::Type::kNumber) return fmt::to_string(value.finite_number());
  value.fail_expecting("text or a number");
}

std::vector<std::string> read_classes(const Value& list) {
  std::vector<std::string> classes;
  std::set<std::string> seen;
  for (const Value& item : list.list()) {
    classes.push_back(label_text(item));
    if (!seen.insert(classes.back()).second) item.fail("names a class a second time");
  }
  if (classes.size() < 2) list.fail("must name at least two classes");
  return classes;
}

// `table` is [data], or an entry of train.losses.
void read_label(const Value& table, LossConfig& config) {
  const Value* positive = table.find("positive");
  const Value* classes = table.find("classes");
  if (config.loss != Loss::kGraph) {
    config.label = table.require("label").non_empty_text();
  } else if (const Value* label = table.find("label")) {
    label->fail(
        "is set, but the loss takes no labels; give the column to the model as one of its inputs");
  }
  if (positive != nullptr) {
    if (config.loss != Loss::kBinaryCrossEntropy) positive->fail("applies only to binary labels");
    config.positive = label_text(*positive);
  }
  if (classes != nullptr) {
    if (config.loss != Loss::kCrossEntropy) classes->fail("applies only to cross_entropy");
    config.classes = read_classes(*classes);
  }
}

// The first of `tables` that has the key.
const Value* find_in(std::initializer_list<const Value*> tables, std::string_view key) {
  for (const Value* table : tables) {
    if (const Value* value = table->find(key)) return value;
  }
  return nullptr;
}

// `entry` may be empty.
LossConfig read_loss(const Value& entry, const Value& model, const Value& data,
                     const Value& train) {
  const Value* loss = find_in({&entry, &train}, "loss");
  LossConfig config{.loss = static_cast<Loss>(
                        (loss != nullptr ? *loss : entry.require("loss")).choice(kLossNames))};
  if (const Value* value = find_in({&entry, &model}, "output"))
    config.output = value->non_empty_text();
  if (const Value* value = find_in({&entry, &data}, "weight_column")) {
    config.weight_column = value->non_empty_text();
  }
  return config;
}

LossConfig read_entry(const Value& entry, const Value& model, const Value& data,
                      const Value& train) {
  entry.expect_keys(
      {"name", "output", "loss", "label", "positive", "classes", "weight", "weight_column"});
  LossConfig config = read_loss(entry, model, data, train);
  const bool inherits_label = config.loss != Loss::kGraph && data.find("label") != nullptr &&
                              std::ranges::none_of(std::array{"label", "positive", "classes"},
                                                   [&](auto key) { return entry.find(key); });
  read_label(inherits_label ? data : entry, config);
  if (const Value* value = entry.find("weight")) {
    config.weight = value->finite_number();
    if (config.weight < 0) value->fail_expecting("0 or more");
  }
  const Value* name = entry.find("name");
  config.name = name != nullptr ? name->non_empty_text() : config.output;
  return config;
}

// A key that no loss reads would be ignored without a word.
void refuse_unread_defaults(const Value& data, const std::vector<LossConfig>& losses) {
  const Value* label = data.find("label");
  for (const char* key : {"label", "positive", "classes"}) {
    const Value* value = data.find(key);
    const auto takes_it = [&](const LossConfig& loss) {
      return label != nullptr && loss.label == label->text() &&
             (value == label || loss.positive || !loss.classes.empty());
    };
    if (value != nullptr && std::ranges::none_of(losses, takes_it)) {
      value->fail("is read by none of train.losses: put it in the one that it is for");
    }
  }
}

std::vector<std::string> metric_names(const std::vector<LossConfig>& losses) {
  std::vector<std::string> names = {"loss"};
  for (const LossConfig& config : losses) {
    const auto add = [&](const char* metric) { names.push_back(metric_name(config.name, metric)); };
    if (!config.name.empty()) add("loss");
    if (config.loss == Loss::kBinaryCrossEntropy) add("auc");
    if (config.loss == Loss::kBinaryCrossEntropy || config.loss == Loss::kCrossEntropy) {
      add("accuracy");
    } else if (config.loss != Loss::kGraph) {
      add("rmse");
    }
  }
  return names;
}

}  // namespace

std::vector<LossConfig> read_losses(const Value& model, const Value& data, const Value& train) {
  const Value* entries = train.find("losses");
  if (entries == nullptr) {
    LossConfig only = read_loss({.key = train.key, .place = train.place}, model, data, train);
    read_label(data, only);
    return {only};
  }
  if (entries->list().empty()) entries->fail("must have at least one loss");
  std::vector<LossConfig> losses;
  for (const Value& entry : entries->list()) {
    LossConfig config = read_entry(entry, model, data, train);
    if (config.name.empty() && entries->list().size() > 1) entry.require("output");
    if (std::ranges::count(losses, config.name, &LossConfig::name) > 0) {
      entry.fail(fmt::format("is the second loss called {:?}: give it a `name`", config.name));
    }
    losses.push_back(std::move(config));
  }
  if (std::ranges::all_of(losses, [](const LossConfig& it) { return it.weight == 0; })) {
    entries->fail("must have a loss whose weight is above 0");
  }
  refuse_unread_defaults(data, losses);
  if (losses.size() == 1) losses[0].name.clear();
  return losses;
}

EarlyStopping read_early_stopping(const Value& table, const Job& job) {
  if (table.type != Value::Type::kTable) table.fail_expecting("a table, such as { patience = 3 }");
  table.expect_keys({"metric", "patience", "min_delta"});
  if (job.data.follow) table.fail("cannot go with data.follow, whose model is always the latest");
  if (!job.data.holdout && job.data.eval.empty()) table.fail("needs data.eval or data.holdout");
  EarlyStopping rule;
  if (const Value* value = table.find("metric")) {
    rule.metric = value->text();
    const std::vector<std::string> names = metric_names(job.train.losses);
    if (std::ranges::count(names, rule.metric) == 0) {
      value->fail_expecting(fmt::format("one of {}", fmt::join(names, ", ")));
    }
  }
  if (const Value* value = table.find("patience")) rule.patience = value->integer(1);
  if (const Value* value = table.find("min_delta")) {
    rule.min_delta = value->finite_number();
    if (rule.min_delta < 0) value->fail_expecting("0 or more");
  }
  return rule;
}

}  // namespace shoal::launch
