#include "launch/cli/completion.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/error.h"

namespace shoal::launch {
namespace {

using Words = std::vector<std::string>;

// What may be typed in one place.
struct Offer {
  Words words;
  bool files = false;
  bool folders = false;
};

struct FlagEntry {
  Words spellings;  // With their dashes.
  std::string help;
  bool takes_value = false;
  Offer value;
};

struct CommandEntry {
  std::string name;  // Empty for the program itself.
  std::string help;
  std::vector<FlagEntry> flags;
  Offer arguments;
};

void offer_values(const CLI::Option& option, const Words& commands, Offer& offer) {
  constexpr std::array kFileTypes{"FILE", "JOB", "MODEL", "DATA", "RUN"};
  const std::string type = option.get_type_name();
  for (const std::string& form : CLI::detail::split(type.empty() ? option.get_name() : type, '|')) {
    const auto starts = [&](const char* prefix) { return form.starts_with(prefix); };
    offer.files |= std::ranges::any_of(kFileTypes, starts);
    offer.folders |= starts("DIR");
    if (form == "COMMAND") offer.words = commands;
    if (form == CLI::detail::to_lower(form)) offer.words.push_back(form);
  }
}

CommandEntry entry_of(const CLI::App& command, const Words& commands) {
  CommandEntry entry{.name = command.get_name(), .help = command.get_description()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;  // Hidden.
    if (option->get_positional()) {
      offer_values(*option, commands, entry.arguments);
      continue;
    }
    FlagEntry flag{.spellings = CLI::detail::split(option->get_name(false, true), ','),
                   .help = option->get_description(),
                   .takes_value = option->get_items_expected_max() > 0};
    if (flag.takes_value) offer_values(*option, commands, flag.value);
    entry.flags.push_back(std::move(flag));
  }
  return entry;
}

// The program itself, then its commands.
std::vector<CommandEntry> entries_of(const CLI::App& app) {
  const std::vector<const CLI::App*> commands = app.get_subcommands({});
  Words names(commands.size());
  std::ranges::transform(commands, names.begin(), &CLI::App::get_name);
  std::vector<CommandEntry> entries{
      {.flags = entry_of(app, names).flags, .arguments = {.words = names}}};
  for (const CLI::App* command : commands) entries.push_back(entry_of(*command, names));
  return entries;
}

// As one word of any of the three shells.
std::string shell_word(const std::string& text) {
  return "'" + CLI::detail::find_and_replace(text, "'", R"('\'')") + "'";
}

// Bash splits --flag=value into three words. With an option of compopt, it finds and quotes paths
// itself when no word fits.
constexpr const char* kBashScript = R"(_shoal() {{
  local word=$2 before=$3 command= words= paths=
  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
  [[ $before == = ]] && before=${{COMP_WORDS[COMP_CWORD - 2]}}
  case "$command $before $word" in
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  [[ -z $paths ]] || compopt -o "$paths"
}}
complete -F _shoal shoal
)";

std::string bash_case(const Words& patterns, const Offer& offer) {
  const char* folders = offer.folders ? "dirnames" : "";
  return fmt::format("    {}) words='{}' paths={} ;;\n", fmt::join(patterns, " | "),
                     fmt::join(offer.words, " "), offer.files ? "default" : folders);
}

std::string bash_script(const std::vector<CommandEntry>& commands) {
  std::string cases;
  for (const CommandEntry& command : commands) {
    Offer flags;
    for (const FlagEntry& flag : command.flags) {
      flags.words.push_back(flag.spellings.back());
      Words patterns = flag.spellings;
      for (std::string& pattern : patterns)
        pattern = fmt::format("'{} {} '*", command.name, pattern);
      if (flag.takes_value) cases += bash_case(patterns, flag.value);
    }
    cases += bash_case({fmt::format("'{} '*' -'*", command.name)}, flags);
    cases += bash_case({fmt::format("'{} '*", command.name)}, command.arguments);
  }
  return fmt::format(kBashScript, cases);
}

// It works both as a file in $fpath, where zsh runs it as the function _shoal, and when sourced.
constexpr const char* kZshScript = R"(#compdef shoal
_shoal() {{
  local command=
  if ((CURRENT > 2)); then
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
{}  esac
}}
if [[ $funcstack[1] == _shoal ]]; then _shoal "$@"; else compdef _shoal shoal; fi
)";

std::string zsh_action(const Offer& offer) {
  if (offer.files) return "_files";
  if (offer.folders) return "_files -/";
  return offer.words.empty() ? " " : fmt::format("({})", fmt::join(offer.words, " "));
}

std::string zsh_script(const std::vector<CommandEntry>& commands) {
  std::string cases;
  for (const CommandEntry& command : commands) {
    Words specs;
    for (const FlagEntry& flag : command.flags) {
      const std::string help = CLI::detail::find_and_replace(flag.help, "]", "\\]");
      const std::string value = flag.takes_value ? ":value:" + zsh_action(flag.value) : "";
      for (const std::string& spelling : flag.spellings) {
        const char* equals = flag.takes_value && spelling.starts_with("--") ? "=" : "";
        specs.push_back(shell_word(fmt::format("*{}{}[{}]{}", spelling, equals, help, value)));
      }
    }
    specs.push_back(shell_word("*:argument:" + zsh_action(command.arguments)));
    cases += fmt::format("    '{}') _arguments \\\n      {} ;;\n", command.name,
                         fmt::join(specs, " \\\n      "));
  }
  return fmt::format(kZshScript, cases);
}

constexpr const char* kFishStart = R"(function __shoal_command_is
  set -l words (commandline -opc)
  test "$words[2]" = "$argv[1]"
end
complete -c shoal -f
)";

std::string fish_options(const Offer& offer) {
  if (offer.files) return " -F";
  if (offer.folders) return " -f -a '(__fish_complete_directories)'";
  return offer.words.empty() ? " -f" : fmt::format(" -f -a '{}'", fmt::join(offer.words, " "));
}

std::string fish_script(const std::vector<CommandEntry>& commands) {
  const auto start = [](const std::string& name) {
    return fmt::format("complete -c shoal -n '__shoal_command_is {}'", name);
  };
  std::string script = kFishStart;
  for (const CommandEntry& command : commands) {
    if (!command.name.empty()) {
      script += fmt::format("{} -a {} -d {}\n", start(""), command.name, shell_word(command.help));
      script += start(command.name) + fish_options(command.arguments) + "\n";
    }
    for (const FlagEntry& flag : command.flags) {
      script += start(command.name);
      for (const std::string& spelling : flag.spellings) {
        script +=
            spelling.starts_with("--") ? " -l " + spelling.substr(2) : " -s " + spelling.substr(1);
      }
      if (flag.takes_value) script += " -r" + fish_options(flag.value);
      script += " -d " + shell_word(flag.help) + "\n";
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const CLI::App& app, std::string_view shell) {
  if (shell == "bash") return bash_script(entries_of(app));
  if (shell == "zsh") return zsh_script(entries_of(app));
  if (shell == "fish") return fish_script(entries_of(app));
  throw InputError("unknown shell '{}': choose from bash, zsh, fish", shell);
}

}  // namespace shoal::launch
