#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <string_view>

namespace shoal::launch {

// The script that makes `shell` complete the commands of `app`. Throws InputError unless `shell`
// is bash, zsh or fish.
//
// What it offers for a value comes from the type that the help shows, or else from an argument's
// name. Of the alternatives between `|`, one without capitals is offered as it is. Those that start
// with FILE, JOB, MODEL, DATA or RUN stand for files, DIR for folders, and COMMAND for commands.
std::string completion_script(const CLI::App& app, std::string_view shell);

}  // namespace shoal::launch
