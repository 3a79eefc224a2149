#include "launch/cli/command_line.h"

#include "common/error.h"
#include "common/spelling.h"

namespace shoal::launch {
namespace {

constexpr const char* kFlagHeading = "Options";
constexpr const char* kOverview = R"(Examples:
  # Write a job and a model, train, score new rows, and answer requests on port 8000
  shoal init clicks.csv --label clicked -o first
  shoal train first/job.toml
  shoal predict first/runs/job new.csv -o scores.csv
  shoal serve first/runs/job

  # A command's flags, with more examples
  shoal help train

Results go to stdout, progress and errors to stderr. The exit code is 2 for a wrong command, job
file, model or data file, and 1 for any other failure.)";

// Leaves descriptions and examples as they are written, in 100 columns.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(32);
    long_option_alignment_ratio(0.19F);
    right_column_width(68);
    enable_description_formatting(false);
    enable_footer_formatting(false);
    label("POSITIONALS", "Arguments");
    label("SUBCOMMAND", "COMMAND");
    label("REQUIRED", "(required)");
  }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    return "Usage: " + CLI::detail::trim_copy(Formatter::make_usage(app, std::move(name))) + "\n";
  }
};

// CLI11 takes an empty value for an absent flag, so `-o "$UNSET"` would write somewhere else.
void refuse_empty_values(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    if (option->get_items_expected_max() != 1) continue;
    option->check([](const std::string& value) { return value.empty() ? "it is empty" : ""; });
  }
}

// Throws InputError if the first word that `command` did not take is close to one of its flags.
void refuse_misspelt_flag(const CLI::App& command) {
  const std::vector<std::string> left = command.remaining();
  if (left.empty() || !left.front().starts_with("--")) return;
  const std::string typed = left.front().substr(2, left.front().find('=') - 2);
  std::vector<std::string_view> names;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  }
  if (const auto nearest = nearest_name(typed, names); nearest && *nearest != typed) {
    throw InputError("unknown flag '--{}': did you mean '--{}'?", typed, *nearest);
  }
}

}  // namespace

CommandLine::CommandLine()
    : app_("Shoal trains models on a parameter-server cluster, and serves them.", "shoal") {
  app_.formatter(std::make_shared<HelpFormatter>());
  app_.option_defaults()->group(kFlagHeading);
  app_.set_help_flag("-h,--help", "Print this help");
  app_.set_version_flag("--version", "shoal " SHOAL_VERSION, "Print the version");
  app_.footer(kOverview);
  app_.require_subcommand(1);
}

CLI::App& CommandLine::add_described(const CommandHelp& help) {
  CLI::App* command = app_.add_subcommand(help.name, help.summary);
  command->get_help_ptr()->group(kFlagHeading);
  return *command->group("Commands")->footer(help.details);
}

const CLI::App& CommandLine::command(const std::string& name) const {
  std::vector<std::string_view> names;
  for (const CLI::App* command : app_.get_subcommands({})) {
    if (command->get_name() == name) return *command;
    names.emplace_back(command->get_name());
  }
  const auto nearest = nearest_name(name, names);
  throw InputError("unknown command '{}': {}", name,
                   nearest ? fmt::format("did you mean '{}'?", *nearest) : "see shoal --help");
}

int CommandLine::run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) throw InputError("a command is required: see shoal --help");
  const std::string& name = arguments[1];
  const bool has_command = !name.starts_with('-');
  const CLI::App& chosen = has_command ? command(name) : app_;
  for (CLI::App* each : app_.get_subcommands({})) refuse_empty_values(*each);
  try {
    app_.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    refuse_misspelt_flag(chosen);
    throw InputError("{}: see shoal {}--help", error.what(), has_command ? name + " " : "");
  }
  return exit_code_;
}

}  // namespace shoal::launch
