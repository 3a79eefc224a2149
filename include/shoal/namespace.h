#pragma once

// Programs write shoal::Client. The symbols carry a version, which also keeps them apart from the
// library's internal types of the same names.
namespace shoal {
namespace v1 {}
#ifndef SHOAL_BUILDING_LIBRARY
using namespace v1;
#endif
}  // namespace shoal
