#include <fmt/format.h>

#include "launch/cli/commands.h"
#include "launch/cli/completion.h"
#include "launch/cli/flags.h"

namespace shoal::launch {
namespace {

constexpr CommandHelp kCompletionHelp{
    "completion", "Print a script that makes a shell complete commands and flags",
    R"(To have it in every new shell, add its line to the shell's start-up file:
  ~/.bashrc                     source <(shoal completion bash)
  ~/.zshrc, after compinit      source <(shoal completion zsh)
  ~/.config/fish/config.fish    shoal completion fish | source

Examples:
  shoal completion bash)"};

void add_completion(CommandLine& line) {
  const auto [command, shell] = line.add<std::string>(
      kCompletionHelp,
      [&line](const std::string& name) { fmt::print("{}", completion_script(line.app(), name)); });
  add_argument(command, "SHELL", shell, "The shell to write it for")->type_name("bash|zsh|fish");
}

constexpr CommandHelp kHelpHelp{"help", "Describe a command, with examples", R"(Examples:
  shoal help
  shoal help serve)"};

void add_help(CommandLine& line) {
  const auto [command, topic] = line.add<std::string>(kHelpHelp, [&line](const std::string& name) {
    const CLI::App& app = name.empty() ? line.app() : line.command(name);
    // App::help would describe the command that was parsed, which is this one.
    const std::string title = name.empty() ? "shoal" : "shoal " + name;
    fmt::print("{}", app.get_formatter()->make_help(&app, title, CLI::AppFormatMode::Normal));
  });
  add_argument(command, "COMMAND", topic, "Without one, it lists them all")->required(false);
}

}  // namespace

void add_help_commands(CommandLine& line) {
  add_completion(line);
  add_help(line);
}

}  // namespace shoal::launch
