#include "launch/init/job_text.h"

#include <fmt/ranges.h>

#include <ranges>

#include "launch/job/value.h"
#include "worker/features/text.h"

namespace shoal::init {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kShortestRange = 4;
constexpr size_t kMostDigitsInARange = 6;
constexpr std::string_view kDigits = "0123456789";

std::string toml_string(std::string_view text) {
  if (!is_utf8(text)) {
    throw InputError("{} is not UTF-8, which a job file must be", in_quotes(text));
  }
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      quoted += fmt::format("\\u{:04x}", code);
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string toml_key(std::string_view name) {
  return launch::join_key("", name) == name ? std::string(name) : toml_string(name);
}

// Such as "I{1..13}" for columns that count up.
std::vector<std::string> as_ranges(const std::vector<std::string>& names) {
  std::vector<std::string> ranges;
  for (size_t first = 0, end = 0; first < names.size(); first = end) {
    const std::string& name = names[first];
    const std::string stem = name.substr(0, name.find_last_not_of(kDigits) + 1);
    const std::string digits = name.substr(stem.size());
    const size_t start =
        digits.empty() || digits.size() > kMostDigitsInARange ? 0 : std::stoul(digits);
    end = first;
    while (end < names.size() && names[end] == fmt::format("{}{}", stem, start + end - first)) {
      ++end;
    }
    if (end - first >= kShortestRange && stem.find('{') == stem.npos) {
      ranges.push_back(fmt::format("{}{{{}..{}}}", stem, start, start + end - first - 1));
    } else {
      ranges.push_back(name);
      end = first + 1;
    }
  }
  return ranges;
}

class JobWriter {
 public:
  explicit JobWriter(const JobDraft& draft) : draft_(draft) {}

  std::string write() {
    comment(
        fmt::format("Written by shoal init. To run it: shoal train {}\n"
                    "Paths are relative to this file.",
                    in_comment(shell_word(draft_.file_name))));
    write_model();
    write_data();
    for (const InputPlan& input : draft_.inputs) write_input(input);
    write_training();
    write_loss_weight();
    table("cluster");
    comment("The result is the same with more of either.");
    key("workers", 1);
    key("servers", 1);
    return std::move(text_);
  }

 private:
  static std::string in_comment(std::string_view text) {
    const std::string quoted = toml_string(text);
    return quoted.substr(1, quoted.size() - 2);
  }

  void comment(std::string_view lines) {
    for (const auto line : std::views::split(lines, '\n')) {
      text_ += fmt::format("# {}\n", std::string_view(line.begin(), line.end()));
    }
  }
  void table(std::string_view name) { text_ += fmt::format("\n[{}]\n", name); }
  void key(std::string_view name, const auto& value) {
    text_ += fmt::format("{} = {}\n", name, value);
  }
  void text(std::string_view name, std::string_view value) { key(name, toml_string(value)); }

  void texts(std::string_view name, const std::vector<std::string>& values) {
    std::vector<std::string> items(values.size());
    std::ranges::transform(values, items.begin(), toml_string);
    const std::string line = fmt::format("[{}]", fmt::join(items, ", "));
    if (name.size() + 3 + line.size() <= kLineWidth) return key(name, line);
    std::string lines = "[";
    size_t width = kLineWidth;
    for (const std::string& item : items) {
      if (width + item.size() + 2 > kLineWidth) {
        lines += "\n ";
        width = 1;
      }
      lines += " " + item + ",";
      width += item.size() + 2;
    }
    key(name, lines + "\n]");
  }

  void write_model() {
    table("model");
    if (draft_.architecture) {
      comment(fmt::format(
          "An untrained {}, as wide as the inputs below. For other columns, run shoal init again\n"
          "with --ignore, --id or --number.",
          *draft_.architecture));
    }
    text("path", draft_.model.string());
    if (!draft_.output.empty()) text("output", draft_.output);
    if (!draft_.signature.empty()) text("signature", draft_.signature);
    for (const auto& [name, shape] : draft_.input_shapes) {
      key("input_shapes." + toml_key(name), fmt::format("[{}]", fmt::join(shape, ", ")));
    }
  }

  void write_data() {
    table("data");
    text("train", draft_.train.string());
    if (draft_.eval) {
      text("eval", draft_.eval->string());
    } else if (draft_.training.holdout) {
      comment("The share of the rows that is kept for evaluation. Or: eval = \"FILE\"");
      key("holdout", *draft_.training.holdout);
    } else {
      comment("There are too few rows to keep some for evaluation.");
    }
    if (!draft_.names.empty()) texts("names", as_ranges(draft_.names));
    const Target& target = draft_.target;
    if (target.task != Task::kOwnLoss) {
      comment("The label: " + target.reason + ".");
      text("label", draft_.label);
    }
    if (target.positive) text("positive", *target.positive);
    if (!target.classes.empty()) texts("classes", target.classes);
    if (draft_.unlabelled_rows > 0) {
      comment(fmt::format("Rows with no label, which are skipped: {}.", draft_.unlabelled_rows));
    }
    if (const int64_t bad_rows = draft_.unlabelled_rows + draft_.other_bad_rows; bad_rows > 0) {
      key("max_bad_rows", bad_rows);
    }
    for (const ColumnProfile& column : draft_.columns) {
      if (column.use != ColumnUse::kLeftOut) continue;
      comment(fmt::format("Left out: {} ({}).", in_quotes(column.name), column.reason));
    }
  }

  void write_input(const InputPlan& input) {
    const FeatureSpec& spec = input.spec;
    table("data.inputs." + toml_key(input.name));
    if (!input.comment.empty()) comment(input.comment);
    texts("columns", as_ranges(spec.columns));
    if (spec.transform != Transform::kNone) text("transform", format_as(spec.transform));
    if (spec.factor) key("factor", *spec.factor);
    if (spec.buckets) key("buckets", *spec.buckets);
    if (spec.missing) key("missing", *spec.missing);
    if (spec.clip) key("clip", fmt::format("[{}, {}]", spec.clip->first, spec.clip->second));
    if (spec.name_space) text("namespace", *spec.name_space);
    if (spec.split) text("split", *spec.split);
    if (spec.length) key("length", *spec.length);
  }

  void write_training() {
    const TrainingPlan& training = draft_.training;
    table("train");
    text("loss", draft_.target.loss);
    key("optimizer", training.optimizer);
    key("batch_size", training.batch_size);
    key("seed", draft_.seed);
    if (training.stops_early) {
      comment(
          "At most so many epochs. The job ends when the eval loss has stopped falling, and its\n"
          "model is that of the best evaluation.");
    }
    key("epochs", training.epochs);
    if (!training.stops_early) return;
    key("eval_every", training.eval_every);
    // Other losses have no scale by which to call a gain small.
    const bool has_classes =
        draft_.target.task == Task::kBinary || draft_.target.task == Task::kClasses;
    key("early_stopping",
        has_classes ? "{ patience = 5, min_delta = 0.0001 }" : "{ patience = 5 }");
  }

  void write_loss_weight() {
    if (!draft_.target.loss_weight) return;
    table("[train.losses]");
    comment("Brings the loss to about 1, as labels of this size would upset the optimizer.");
    key("weight", fmt::format("{:.1e}", *draft_.target.loss_weight));
  }

  const JobDraft& draft_;
  std::string text_;
};

}  // namespace

std::string job_text(const JobDraft& draft) { return JobWriter(draft).write(); }

std::string shell_word(const std::string& text) {
  const bool is_plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (is_plain) return text;
  std::string quoted = "'";
  for (const char letter : text)
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

}  // namespace shoal::init
