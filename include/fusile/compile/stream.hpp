#pragma once

#include <functional>
#include <memory>

namespace fusile {
namespace detail {
struct StreamState;
}

/// Runs work in the order that it was given, on a thread of its own, which starts when it is first
/// needed. Small operators on an idle stream run at once on the caller's thread instead.
///
/// Once something fails, what follows is dropped until `wait` has reported the failure.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits, and forgets any failure.
  ~Stream();

  /// `work` must not use this stream. Blocks while thousands of earlier items are waiting.
  void enqueue(std::function<void()> work);
  /// Returns when all is done, or throws what the first failure threw.
  void wait();

 private:
  friend detail::StreamState;
  std::unique_ptr<detail::StreamState> state_;
};

}  // namespace fusile
