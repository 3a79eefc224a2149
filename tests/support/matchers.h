#pragma once

#include <gmock/gmock.h>

#include "common/error.h"

namespace shoal::testing {

// Matches a callable that throws ErrorType with a message containing all of `parts`.
template <typename ErrorType = InputError, typename... Parts>
auto FailsWith(const Parts&... parts) {
  return ::testing::ThrowsMessage<ErrorType>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace shoal::testing
