#include "launch/job/parameter_settings.h"

#include "launch/job/checked_at.h"

namespace shoal::launch {
namespace {

ps::RowInit read_init(const Value& table) {
  if (table.type != Value::Type::kTable)
    table.fail_expecting(R"(like { name = "normal", std = 0.01 })");
  const auto number = [&](std::string_view name, double fallback) {
    const Value* value = table.find(name);
    return value != nullptr ? value->finite_number() : fallback;
  };
  // The defaults are those of torch.nn.init.
  const size_t kind = table.require("name").choice({"normal", "uniform", "constant"});
  if (kind == 0) {
    table.expect_keys({"name", "mean", "std"});
    if (number("std", 1) < 0) table.require("std").fail_expecting("at least 0");
    return ps::RowInit::normal(number("mean", 0), number("std", 1));
  }
  if (kind == 1) {
    table.expect_keys({"name", "low", "high"});
    if (number("low", 0) > number("high", 1)) table.fail("low must not be above high");
    return ps::RowInit::uniform(number("low", 0), number("high", 1));
  }
  table.expect_keys({"name", "value"});
  return ps::RowInit::constant(number("value", 0));
}

ps::NamedTableOptions read_table_options(const Value& table) {
  ps::NamedTableOptions options;
  for (const Value& item : table.items) {
    if (std::ranges::count(ps::kTableOptionNames, item.name) == 0) continue;
    if (item.name == "evict" || item.name == "storage") {
      options[item.name] = item.text();
    } else {
      options[item.name] = item.integer(1);
    }
  }
  checked_at(table, [&] { ps::make_table_options(options); });
  return options;
}

}  // namespace

OptimizerConfig read_optimizer(const Value& table) {
  if (table.type != Value::Type::kTable)
    table.fail_expecting(R"(like { name = "adam", lr = 0.001 })");
  const Value& name = table.require("name");
  name.choice({"sgd", "adagrad", "adam", "adamw", "rmsprop", "ftrl", "rowwise_adagrad", "lamb"});
  OptimizerOptions options;
  for (const Value& option : table.items) {
    if (&option == &name) continue;
    if (option.type == Value::Type::kFlag) {
      options[option.name] = option.flag();
    } else if (option.type == Value::Type::kList) {
      options[option.name] = option.numbers();
    } else {
      options[option.name] = option.number();
    }
  }
  return checked_at(table, [&] { return make_optimizer(name.text(), options); });
}

RateSchedule read_schedule(const Value& table) {
  if (table.type != Value::Type::kTable)
    table.fail_expecting(R"(like { name = "cosine", warmup_steps = 100 })");
  // In the order of Decay.
  RateSchedule schedule{.decay = static_cast<RateSchedule::Decay>(table.require("name").choice(
                            {"constant", "linear", "cosine", "step"}))};
  if (schedule.decay == RateSchedule::Decay::kConstant) {
    table.expect_keys({"name", "warmup_steps"});
  } else if (schedule.decay == RateSchedule::Decay::kStep) {
    table.expect_keys({"name", "warmup_steps", "step_size", "gamma"});
    schedule.step_size = table.require("step_size").integer(1);
  } else {
    table.expect_keys({"name", "warmup_steps", "end_factor"});
  }
  if (const Value* value = table.find("warmup_steps")) schedule.warmup_steps = value->integer(0);
  if (const Value* value = table.find("end_factor")) {
    schedule.end_factor = value->number();
    if (schedule.end_factor < 0 || schedule.end_factor > 1) value->fail_expecting("from 0 to 1");
  }
  if (const Value* value = table.find("gamma")) {
    schedule.gamma = value->number();
    if (schedule.gamma <= 0 || schedule.gamma > 1) value->fail_expecting("above 0 and at most 1");
  }
  return schedule;
}

ParameterOverride read_parameter(const Value& table) {
  for (const Value& item : table.table()) {
    if (item.type == Value::Type::kTable && item.name != "optimizer" && item.name != "init" &&
        item.find("name") == nullptr) {
      item.fail(fmt::format(R"(unknown key; a name with dots needs quotes: [parameters."{}.{}"])",
                            table.name, item.name));
    }
  }
  table.expect_keys({"kind", "optimizer", "init", "padding_idx", "admit_after", "max_age",
                     "max_rows", "max_bytes", "evict", "storage"});
  ParameterOverride parameter{.pattern = table.name, .table = read_table_options(table)};
  if (const Value* value = table.find("kind")) {
    // In the order of ParameterRole.
    parameter.kind = static_cast<ParameterRole>(value->choice({"dense", "table", "frozen"}));
  }
  if (const Value* value = table.find("optimizer")) parameter.optimizer = read_optimizer(*value);
  if (const Value* value = table.find("init")) parameter.init = read_init(*value);
  if (const Value* value = table.find("padding_idx")) parameter.padding_idx = value->integer(0);
  return parameter;
}

}  // namespace shoal::launch
