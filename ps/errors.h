#pragma once

#include "common/error.h"

namespace shoal::ps {

// Refusals that callers tell apart. Each keeps its type on the way from a server, and means that
// the request changed nothing.

// No parameter or buffer has that name.
class NotFoundError : public InputError {
 public:
  using InputError::InputError;
};

// A buffer of the wrong size, shape or element type, or keys that a parameter cannot have.
class ShapeError : public InputError {
 public:
  using InputError::InputError;
};

// The name belongs to a parameter with another config.
class ConflictError : public InputError {
 public:
  using InputError::InputError;
};

// A table is at its limit and does not evict.
class TableFullError : public Error {
 public:
  using Error::Error;
};

class NonFiniteError : public Error {
 public:
  using Error::Error;
};

}  // namespace shoal::ps
