#include <system_error>
#include <utility>

#include "fusile/support/error.hpp"
#include "stream_state.hpp"

namespace fusile {
namespace {

constexpr std::size_t longest_queue = 4096;

}  // namespace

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
    try {
      if (!outcome) work();
    } catch (...) {
      outcome = std::current_exception();
    }
    work = nullptr;
    lock.lock();
    failure = std::move(outcome);
    --unfinished;
    if (unfinished == 0 || unfinished == longest_queue / 2) finished.notify_all();
  }
}

Stream::Stream() : state_(std::make_unique<detail::StreamState>()) {}

Stream::~Stream() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
  }
  state_->arrived.notify_one();
  if (state_->worker.joinable()) state_->worker.join();
}

void Stream::enqueue(std::function<void()> work) {
  if (!work) detail::fail(ErrorKind::bad_argument, "the work for a stream is empty");
  detail::StreamState& state = *state_;
  std::unique_lock lock(state.mutex);
  try {
    if (!state.worker.joinable()) state.worker = std::thread([&state] { state.serve(); });
  } catch (const std::system_error&) {
    detail::fail(ErrorKind::does_not_fit, "cannot start a thread for the stream");
  }
  state.finished.wait(lock, [&] { return state.unfinished < longest_queue; });
  state.queue.push_back(std::move(work));
  ++state.unfinished;
  lock.unlock();
  state.arrived.notify_one();
}

void Stream::wait() {
  std::unique_lock lock(state_->mutex);
  state_->finished.wait(lock, [&] { return state_->unfinished == 0; });
  if (state_->failure) std::rethrow_exception(std::exchange(state_->failure, nullptr));
}

}  // namespace fusile
