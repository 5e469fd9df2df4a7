#include "turn.hpp"

#include <pthread.h>

#include "fusile/support/error.hpp"

namespace fusile::detail {

unsigned fork_depth() {
  static unsigned depth = 0;
  [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

const Turns::Turn*& Turns::Turn::innermost() {
  thread_local const Turn* turn = nullptr;
  return turn;
}

Turns::Turn::Turn(Turns& turns, std::string_view user) : turns_(turns), outer_(innermost()) {
  for (const Turn* held = outer_; held != nullptr; held = held->outer_) {
    if (&held->turns_ == &turns)
      fail(ErrorKind::bad_argument, "this ", user, " was called from within its own run");
  }
  if (const unsigned depth = fork_depth(); turns.fork_depth_ != depth) {
    // Another thread of the child may have got here first, and taken a ticket.
    if (turns.serving_ != turns.next_ticket_ && turns.fork_depth_ != depth) {
      fail(ErrorKind::bad_argument, "the process was forked while this ", user,
           " ran; make a new one in the child");
    }
    turns.fork_depth_ = depth;
  }
  const unsigned ticket = turns.next_ticket_++;
  for (unsigned now = turns.serving_; now != ticket; now = turns.serving_) turns.serving_.wait(now);
  innermost() = this;
}

Turns::Turn::~Turn() {
  innermost() = outer_;
  ++turns_.serving_;
  turns_.serving_.notify_all();
}

}  // namespace fusile::detail
