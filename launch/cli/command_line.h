#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace shoal::launch {

struct CommandHelp {
  const char* name;
  const char* summary;  // One line, for the list of commands.
  const char* details;  // Printed as it is, after the flags. It ends with examples.
};

// The commands of `shoal`: their flags, their help and what each runs.
class CommandLine {
 public:
  // Both parts live as long as the CommandLine.
  template <typename Options>
  struct Command {
    CLI::App& command;
    Options& options;
  };

  CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  // Adds a command, whose flags the caller binds to the options. `action` takes those, and returns
  // the exit code or nothing.
  template <typename Options, typename Action>
  Command<Options> add(const CommandHelp& help, Action action) {
    const auto options = std::make_shared<Options>();
    CLI::App& command = add_described(help);
    command.callback([this, options, action] {
      if constexpr (std::is_void_v<std::invoke_result_t<Action, Options&>>) {
        action(*options);
      } else {
        exit_code_ = action(*options);
      }
    });
    return {command, *options};
  }

  // Runs the command in `arguments`, which start with the program's name, and returns its exit
  // code. Throws InputError for a wrong command line, and whatever the command throws.
  int run(const std::vector<std::string>& arguments);

  const CLI::App& app() const { return app_; }
  // Throws InputError, which suggests the nearest name.
  const CLI::App& command(const std::string& name) const;

 private:
  CLI::App& add_described(const CommandHelp& help);

  CLI::App app_;
  int exit_code_ = 0;
};

}  // namespace shoal::launch
