#pragma once

#include <span>
#include <string>
#include <vector>

namespace shoal::gpu {

struct SourceFile {
  const char* name;  // As it is included.
  const char* text;
};

// The headers of device_code/ and those that they include, built into the library.
std::vector<SourceFile> device_headers();

// A source file with one kernel for each of `definitions`, under the name `kernel_name` gives it.
std::string kernel_source(std::span<const std::string> definitions);
std::string kernel_name(size_t index);

}  // namespace shoal::gpu
