#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "fusile/compile/stream.hpp"

namespace fusile::detail {

struct StreamState {
  static StreamState& of(Stream& stream) { return *stream.state_; }

  /// Runs `work` on this thread if nothing is ahead of it, and says whether it was dealt with.
  bool run_if_idle(const auto& work) {
    const std::lock_guard lock(mutex);
    if (unfinished != 0) return false;
    try {
      if (!failure) work();
    } catch (...) {
      failure = std::current_exception();
    }
    return true;
  }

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
};

}  // namespace fusile::detail
