#include "common/optimizer/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "common/error.h"

namespace shoal {
namespace {

// Takes options one by one, and so learns which names the rule knows.
class OptionReader {
 public:
  OptionReader(std::string_view rule, const OptimizerOptions& options)
      : rule_(rule), options_(options) {}

  double number(const std::string& name, double fallback) {
    const double value = get(name, fallback, "a number");
    if (!(value >= 0 && value <= std::numeric_limits<float>::max())) {
      throw InputError("{} option '{}' must be finite and not negative, got {}", rule_, name,
                       value);
    }
    return value;
  }

  bool flag(const std::string& name) { return get(name, false, "true or false"); }

  std::vector<double> betas() {
    auto values = get("betas", std::vector{0.9, 0.999}, "a list of two numbers");
    if (values.size() != 2 ||
        !std::ranges::all_of(values, [](double beta) { return beta >= 0 && beta < 1; })) {
      throw InputError("{} option 'betas' must be two numbers in [0, 1), got {}", rule_, values);
    }
    return values;
  }

  const std::vector<std::string>& known() const { return known_; }

  void refuse_others() const {
    for (const auto& [name, value] : options_) {
      if (std::ranges::find(known_, name) == known_.end()) {
        throw InputError("{} has no option '{}'; it has {}", rule_, name, fmt::join(known_, ", "));
      }
    }
  }

 private:
  template <typename T>
  T get(const std::string& name, const T& fallback, std::string_view expected) {
    known_.push_back(name);
    const auto found = options_.find(name);
    if (found == options_.end()) return fallback;
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw InputError("{} option '{}' must be {}", rule_, name, expected);
  }

  std::string_view rule_;
  const OptimizerOptions& options_;
  std::vector<std::string> known_;
};

OptimizerConfig read_sgd(OptionReader& options) {
  const OptimizerConfig config{.kind = OptimizerKind::kSgd,
                               .lr = options.number("lr", 0.001),
                               .weight_decay = options.number("weight_decay", 0),
                               .momentum = options.number("momentum", 0),
                               .dampening = options.number("dampening", 0),
                               .nesterov = options.flag("nesterov")};
  if (config.nesterov && (config.momentum == 0 || config.dampening != 0)) {
    throw InputError("sgd option 'nesterov' needs a positive momentum and no dampening");
  }
  return config;
}

OptimizerConfig read_adagrad(OptionReader& options, OptimizerKind kind) {
  return {.kind = kind,
          .lr = options.number("lr", 0.01),
          .weight_decay = options.number("weight_decay", 0),
          .lr_decay = options.number("lr_decay", 0),
          .initial_accumulator_value = options.number("initial_accumulator_value", 0),
          .eps = options.number("eps", 1e-10)};
}

OptimizerConfig read_adam(OptionReader& options, OptimizerKind kind, double default_decay) {
  const std::vector<double> betas = options.betas();
  return {.kind = kind,
          .lr = options.number("lr", 0.001),
          .weight_decay = options.number("weight_decay", default_decay),
          .eps = options.number("eps", 1e-8),
          .beta1 = betas[0],
          .beta2 = betas[1],
          .amsgrad = options.flag("amsgrad")};
}

OptimizerConfig read_lamb(OptionReader& options) {
  const std::vector<double> betas = options.betas();
  return {.kind = OptimizerKind::kLamb,
          .lr = options.number("lr", 0.001),
          .weight_decay = options.number("weight_decay", 0),
          .eps = options.number("eps", 1e-6),
          .beta1 = betas[0],
          .beta2 = betas[1]};
}

OptimizerConfig read_rmsprop(OptionReader& options) {
  const OptimizerConfig config{.kind = OptimizerKind::kRmsprop,
                               .lr = options.number("lr", 0.01),
                               .weight_decay = options.number("weight_decay", 0),
                               .momentum = options.number("momentum", 0),
                               .eps = options.number("eps", 1e-8),
                               .alpha = options.number("alpha", 0.99),
                               .centered = options.flag("centered")};
  if (config.alpha > 1) throw InputError("rmsprop option 'alpha' must be at most 1");
  return config;
}

OptimizerConfig read_ftrl(OptionReader& options) {
  const OptimizerConfig config{
      .kind = OptimizerKind::kFtrl,
      .lr = options.number("lr", 0.001),
      .initial_accumulator_value = options.number("initial_accumulator_value", 0.1),
      .l1 = options.number("l1", 0),
      .l2 = options.number("l2", 0),
      .beta = options.number("beta", 0)};
  if (config.lr == 0) throw InputError("ftrl option 'lr' must be above 0");
  return config;
}

OptimizerConfig read_rule(std::string_view name, OptionReader& options) {
  if (name == "sgd") return read_sgd(options);
  if (name == "adagrad") return read_adagrad(options, OptimizerKind::kAdagrad);
  if (name == "rowwise_adagrad") return read_adagrad(options, OptimizerKind::kRowwiseAdagrad);
  if (name == "adam") return read_adam(options, OptimizerKind::kAdam, 0);
  if (name == "adamw") return read_adam(options, OptimizerKind::kAdamW, 0.01);
  if (name == "rmsprop") return read_rmsprop(options);
  if (name == "ftrl") return read_ftrl(options);
  if (name == "lamb") return read_lamb(options);
  throw InputError(
      "unknown optimizer '{}'; choose sgd, adagrad, rowwise_adagrad, adam, adamw, rmsprop, ftrl or "
      "lamb",
      name);
}

}  // namespace

OptimizerConfig make_optimizer(std::string_view name, const OptimizerOptions& options) {
  OptionReader reader(name, options);
  const OptimizerConfig config = read_rule(name, reader);
  reader.refuse_others();
  return config;
}

OptimizerOptions named_options(const OptimizerConfig& config) {
  if (config.kind == OptimizerKind::kAssign) return {};
  const OptimizerOptions all = {{"lr", config.lr},
                                {"weight_decay", config.weight_decay},
                                {"momentum", config.momentum},
                                {"dampening", config.dampening},
                                {"nesterov", config.nesterov},
                                {"lr_decay", config.lr_decay},
                                {"initial_accumulator_value", config.initial_accumulator_value},
                                {"eps", config.eps},
                                {"betas", std::vector{config.beta1, config.beta2}},
                                {"amsgrad", config.amsgrad},
                                {"alpha", config.alpha},
                                {"centered", config.centered},
                                {"l1", config.l1},
                                {"l2", config.l2},
                                {"beta", config.beta}};
  OptimizerOptions options;
  OptionReader reader(format_as(config.kind), options);
  read_rule(format_as(config.kind), reader);
  for (const std::string& name : reader.known()) options[name] = all.at(name);
  return options;
}

std::vector<std::string_view> slot_names(const OptimizerConfig& config) {
  switch (config.kind) {
    case OptimizerKind::kSgd:
      if (config.momentum != 0) return {"momentum_buffer"};
      break;
    case OptimizerKind::kAdagrad:
    case OptimizerKind::kRowwiseAdagrad:
      return {"sum"};
    case OptimizerKind::kAdam:
    case OptimizerKind::kAdamW:
    case OptimizerKind::kLamb:
      if (config.amsgrad) return {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
      return {"exp_avg", "exp_avg_sq"};
    case OptimizerKind::kRmsprop: {
      std::vector<std::string_view> names = {"square_avg"};
      if (config.centered) names.emplace_back("grad_avg");
      if (config.momentum != 0) names.emplace_back("momentum_buffer");
      return names;
    }
    case OptimizerKind::kFtrl:
      return {"accumulator", "linear"};
    case OptimizerKind::kAssign:
      break;
  }
  return {};
}

std::string_view format_as(OptimizerKind kind) {
  switch (kind) {  // clang-format off
    case OptimizerKind::kSgd: return "sgd";
    case OptimizerKind::kAdagrad: return "adagrad";
    case OptimizerKind::kAdam: return "adam";
    case OptimizerKind::kAdamW: return "adamw";
    case OptimizerKind::kRmsprop: return "rmsprop";
    case OptimizerKind::kFtrl: return "ftrl";
    case OptimizerKind::kRowwiseAdagrad: return "rowwise_adagrad";
    case OptimizerKind::kLamb: return "lamb";
    case OptimizerKind::kAssign: break;
  }  // clang-format on
  return "assign";
}

}  // namespace shoal
