#include "common/error.h"

#include <cerrno>
#include <system_error>

namespace shoal {

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace shoal
