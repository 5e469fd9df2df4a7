#pragma once

#include <atomic>
#include <climits>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "../../backend/turn.hpp"
#include "fusile/compile/stream.hpp"

namespace fusile::detail {

struct StreamState {
  /// Throws where using the stream would wait for ever.
  static StreamState& of(Stream& stream);

  /// Runs `work` on this thread if nothing is ahead of it, and says whether it was dealt with.
  bool run_if_idle(const auto& work) {
    const std::lock_guard lock(mutex);
    if (unfinished != 0) return false;
    if (!failure) failure = attempt(work);
    return true;
  }

  std::exception_ptr attempt(const auto& work) {
    std::exception_ptr outcome;
    working.store(std::this_thread::get_id(), std::memory_order_relaxed);
    try {
      work();
    } catch (...) {
      outcome = std::current_exception();
    }
    working.store({}, std::memory_order_relaxed);
    return outcome;
  }

  [[nodiscard]] bool lost_its_thread() const { return started_at_depth < fork_depth(); }

  /// Waits until it is idle, and says whether all has gone well.
  bool drain();
  void serve();

  std::mutex mutex;
  std::condition_variable arrived;
  std::condition_variable finished;
  std::deque<std::function<void()>> queue;
  std::size_t unfinished = 0;  ///< Those in the queue, and the one that is running.
  std::exception_ptr failure;
  bool closing = false;
  std::thread worker;
  std::atomic<unsigned> started_at_depth = UINT_MAX;
  std::atomic<std::thread::id> working;
  int exceptions_at_start = std::uncaught_exceptions();
};

}  // namespace fusile::detail
