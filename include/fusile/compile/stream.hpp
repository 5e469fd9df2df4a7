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
/// Once something fails, what follows is dropped until `wait` has reported the failure. It is an
/// error for its own work to use it, and for a forked child to, if its thread had started.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits, and throws a failure that `wait` has not, unless another exception is under way. So
  /// where a stream is held by something that cannot throw, such as a container, `wait` first.
  ~Stream() noexcept(false);

  /// Blocks while thousands of earlier items are waiting.
  void enqueue(std::function<void()> work);
  /// Returns when all is done, or throws what the first failure threw.
  void wait();

 private:
  friend detail::StreamState;
  std::unique_ptr<detail::StreamState> state_;
};

}  // namespace fusile
