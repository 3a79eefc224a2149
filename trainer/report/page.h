#pragma once

#include "trainer/report/history.h"

namespace shoal::reporting {

// The text of report.html.
std::string report_page(const History& history);

}  // namespace shoal::reporting
