#include "launch/commands/ordered_lanes.h"

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace shoal::launch {

void run_in_order(int lanes, const std::function<Piece()>& take) {
  std::mutex taking;
  int64_t taken = 0;
  bool is_over = false;
  std::mutex delivering;
  std::condition_variable turn;
  int64_t delivered = 0;
  std::exception_ptr failure;

  // Returns whether to go on.
  const auto do_one = [&](int lane) {
    std::unique_lock lock(taking);
    if (is_over) return false;
    const int64_t place = taken++;
    Delivery delivery = [] {};
    try {
      is_over = true;  // Unless it gives a piece.
      const Piece piece = take();
      is_over = !piece;
      lock.unlock();
      if (piece) delivery = piece(lane);
    } catch (...) {
      delivery = [error = std::current_exception()] { std::rethrow_exception(error); };
    }
    // In two steps, so that it never holds both.
    lock = std::unique_lock(delivering, std::defer_lock);
    lock.lock();
    turn.wait(lock, [&] { return delivered == place; });
    try {
      if (!failure) delivery();
    } catch (...) {
      failure = std::current_exception();
    }
    ++delivered;
    turn.notify_all();
    return !failure;
  };
  const auto work = [&](int lane) {
    while (do_one(lane)) {
    }
  };
  std::vector<std::jthread> others;
  others.reserve(lanes);
  for (int lane = 1; lane < lanes; ++lane) others.emplace_back(work, lane);
  work(0);
  others.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shoal::launch
