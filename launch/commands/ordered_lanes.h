#pragma once

#include <functional>

namespace shoal::launch {

using Delivery = std::function<void()>;
using Piece = std::function<Delivery(int lane)>;

// Does pieces of work on several threads, and delivers them in the order of their taking. So each
// thread holds one piece, and the error that is thrown is the one that a single thread would meet.
//
// `take` and the deliveries never run beside their own kind. `take` gives nothing after the last.
void run_in_order(int lanes, const std::function<Piece()>& take);

}  // namespace shoal::launch
