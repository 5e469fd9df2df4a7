#include <system_error>
#include <utility>

#include "fusile/support/error.hpp"
#include "stream_state.hpp"

namespace fusile {
namespace {

constexpr std::size_t longest_queue = 4096;

}  // namespace

detail::StreamState& detail::StreamState::of(Stream& stream) {
  StreamState& state = *stream.state_;
  if (state.working.load(std::memory_order_relaxed) == std::this_thread::get_id())
    fail(ErrorKind::bad_argument, "a stream was used by its own work");
  if (state.lost_its_thread())
    fail(ErrorKind::bad_argument, "this stream was started before a fork; make a new one");
  return state;
}

bool detail::StreamState::drain() {
  std::unique_lock lock(mutex);
  finished.wait(lock, [&] { return unfinished == 0; });
  return !failure;
}

void detail::StreamState::serve() {
  std::unique_lock lock(mutex);
  while (true) {
    arrived.wait(lock, [&] { return closing || !queue.empty(); });
    if (queue.empty()) return;
    std::function<void()> work = std::move(queue.front());
    queue.pop_front();
    std::exception_ptr outcome = failure;
    lock.unlock();
    if (!outcome) outcome = attempt(work);
    work = nullptr;
    lock.lock();
    failure = std::move(outcome);
    --unfinished;
    if (unfinished == 0 || unfinished == longest_queue / 2) finished.notify_all();
  }
}

Stream::Stream() : state_(std::make_unique<detail::StreamState>()) {}

Stream::~Stream() noexcept(false) {
  if (state_->lost_its_thread()) {
    // It can be neither joined nor detached.
    std::ignore = state_.release();
    return;
  }
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
  }
  state_->arrived.notify_one();
  if (state_->worker.joinable()) state_->worker.join();
  if (state_->failure && std::uncaught_exceptions() <= state_->exceptions_at_start)
    std::rethrow_exception(state_->failure);
}

void Stream::enqueue(std::function<void()> work) {
  if (!work) detail::fail(ErrorKind::bad_argument, "the work for a stream is empty");
  detail::StreamState& state = detail::StreamState::of(*this);
  std::unique_lock lock(state.mutex);
  try {
    if (!state.worker.joinable()) state.worker = std::thread([&state] { state.serve(); });
  } catch (const std::system_error&) {
    detail::fail(ErrorKind::does_not_fit, "cannot start a thread for the stream");
  }
  state.started_at_depth = detail::fork_depth();
  state.finished.wait(lock, [&] { return state.unfinished < longest_queue; });
  state.queue.push_back(std::move(work));
  ++state.unfinished;
  lock.unlock();
  state.arrived.notify_one();
}

void Stream::wait() {
  detail::StreamState& state = detail::StreamState::of(*this);
  std::unique_lock lock(state.mutex);
  state.finished.wait(lock, [&] { return state.unfinished == 0; });
  if (state.failure) std::rethrow_exception(std::exchange(state.failure, nullptr));
}

}  // namespace fusile
