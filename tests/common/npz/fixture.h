#pragma once

#include "tests/support/files.h"

namespace shoal::testing {

// A file that fixtures/make.py wrote.
inline Path numpy_fixture(const Path& name) {
  return fixture("../common/npz/fixtures" / name).lexically_normal();
}

}  // namespace shoal::testing
