#pragma once

#include <exception>

#include "shoal/errors.h"

namespace shoal::api {

// Inside a handler: the public form of the exception being handled. One that is not among Shoal's
// internal errors stays as it is.
std::exception_ptr public_error();

template <typename Call>
auto with_public_errors(const Call& call) {
  try {
    return call();
  } catch (...) {
    std::rethrow_exception(public_error());
  }
}

}  // namespace shoal::api
