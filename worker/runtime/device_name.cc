#include "worker/runtime/device_name.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/error.h"

namespace shoal {
namespace {

struct Spelling {
  const char* name;
  DeviceKind kind;
};

// A kind's first spelling is the one that is printed.
constexpr std::array<Spelling, 7> kSpellings = {{{"cpu", DeviceKind::kCpu},
                                                 {"gpu", DeviceKind::kGpu},
                                                 {"cuda", DeviceKind::kGpu},
                                                 {"ascend", DeviceKind::kAscend},
                                                 {"davinci", DeviceKind::kAscend},
                                                 {"auto", DeviceKind::kAuto},
                                                 {"none", DeviceKind::kAuto}}};

}  // namespace

DeviceName parse_device_name(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string kind(text.substr(0, colon));
  const auto* spelling = std::ranges::find_if(
      kSpellings, [&](const Spelling& it) { return ::strcasecmp(it.name, kind.c_str()) == 0; });
  if (spelling == kSpellings.end()) {
    throw InputError(
        "unknown device '{}': choose cpu, gpu (or cuda), ascend (or davinci) or auto (or none), "
        "with an optional id as in gpu:1",
        text);
  }
  if (colon == std::string_view::npos) return {spelling->kind};
  const std::string_view digits = text.substr(colon + 1);
  int id = -1;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), id);
  if (end != digits.end() || id < 0) {
    throw InputError("the id in device '{}' must be a number from 0", text);
  }
  return {spelling->kind, id};
}

Precision parse_precision(std::string_view text) {
  if (text == "fp32") return Precision::kFloat32;
  if (text == "tf32") return Precision::kTf32;
  if (text == "bf16") return Precision::kBfloat16;
  throw InputError("unknown precision '{}': choose fp32, tf32 or bf16", text);
}

std::string format_as(const DeviceName& name) {
  const std::string kind = std::ranges::find(kSpellings, name.kind, &Spelling::kind)->name;
  return name.id ? fmt::format("{}:{}", kind, *name.id) : kind;
}

}  // namespace shoal
