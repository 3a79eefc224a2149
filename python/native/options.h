#pragma once

#include <nanobind/nanobind.h>

#include "shoal/options.h"
#include "shoal/status.h"

// Between the client's structs and dicts of Python's keyword names. The package has checked the
// types, and leaves out what has its default. A choice is a dict with a "name".
namespace shoal::python {

ClientOptions client_options(const nanobind::dict& named);
ParameterOptions parameter_options(const nanobind::dict& named);
TableOptions table_options(const nanobind::dict& named);

nanobind::dict to_dict(const ParameterConfig& config);
nanobind::dict to_dict(const Status& status);

}  // namespace shoal::python
