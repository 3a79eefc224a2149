#include "launch/commands/arguments.h"

#include <charconv>
#include <ranges>

#include "common/error.h"
#include "launch/process/host.h"
#include "worker/graph/passes.h"
#include "worker/runtime/devices.h"

namespace shoal::launch {

ImportOptions import_options(const ModelFlags& flags, std::vector<std::string> fetch) {
  ImportOptions options{std::move(fetch), flags.signature};
  for (const std::string& flag : flags.input_shapes) {
    const InputError malformed("--input-shape {}: expected NAME=SIZE,SIZE, with -1 for any size",
                               flag);
    const size_t equals = flag.rfind('=');
    if (equals == std::string::npos) throw InputError(malformed);
    Shape& shape = options.input_shapes[flag.substr(0, equals)] = {};
    for (const auto size : std::views::split(std::string_view(flag).substr(equals + 1), ',')) {
      const auto [end, error] = std::from_chars(size.begin(), size.end(), shape.emplace_back());
      if (error != std::errc() || end != size.end() || shape.back() < -1)
        throw InputError(malformed);
    }
  }
  return options;
}

Graph fetched_part(Graph graph, const std::vector<std::string>& fetch) {
  for (const std::string& name : fetch) {
    if (std::ranges::count(fetch, name) > 1) throw InputError("--fetch {} is given twice", name);
  }
  const std::vector<std::string> names = fetch.empty() ? graph.output_names() : fetch;
  return select_outputs(std::move(graph), names);
}

void require_other_file(const Path& output, const std::vector<Path>& inputs) {
  for (const Path& input : inputs) {
    std::error_code absent;
    if (std::filesystem::equivalent(output, input, absent)) {
      throw InputError("cannot write {}: it is also an input of this command", output.string());
    }
  }
}

std::chrono::milliseconds timeout_of(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

int usable_cores() {
  const Site site = this_site();
  const int cpus = static_cast<int>(site.cpus.size());
  return site.cpu_quota > 0 ? std::min(cpus, site.cpu_quota) : cpus;
}

Context context_for(const DeviceFlags& flags, CpuOpsObserver on_cpu_ops) {
  return open_context({parse_device_name(flags.device), parse_precision(flags.precision),
                       usable_cores(), 0, ort_settings(flags.ort), std::move(on_cpu_ops)});
}

}  // namespace shoal::launch
