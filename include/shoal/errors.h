#pragma once

#include <stdexcept>

#include "shoal/namespace.h"

namespace shoal::v1 {

// Base of every failure. The client stays usable, and a refused call has changed nothing.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// No parameter or buffer has that name.
class NotFoundError : public Error {
 public:
  using Error::Error;
};

// A wrong option, address or checkpoint.
class InvalidArgumentError : public Error {
 public:
  using Error::Error;
};

// An array of the wrong dimensions, or keys that the parameter cannot have.
class ShapeError : public InvalidArgumentError {
 public:
  using InvalidArgumentError::InvalidArgumentError;
};

// The name belongs to a parameter with another config.
class ConflictError : public InvalidArgumentError {
 public:
  using InvalidArgumentError::InvalidArgumentError;
};

// A NaN or an infinity was kept out of the weights.
class NonFiniteError : public InvalidArgumentError {
 public:
  using InvalidArgumentError::InvalidArgumentError;
};

// A table is at its limit and does not evict.
class TableFullError : public Error {
 public:
  using Error::Error;
};

// A wait passed its deadline. A change that was asked for may still take effect.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

// The client is closed or belongs to another process, or a peer failed.
class ConnectionError : public Error {
 public:
  using Error::Error;
};

// The operating system refused an operation, such as a write to a full disk.
class IoError : public Error {
 public:
  using Error::Error;
};

}  // namespace shoal::v1
