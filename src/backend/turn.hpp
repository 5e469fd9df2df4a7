#pragma once

#include <atomic>
#include <string_view>
#include <utility>

namespace fusile::detail {

/// How many forks lie between the first process and this one. A child has none of its parent's
/// threads, so whatever waits for one must know.
[[nodiscard]] unsigned fork_depth();

/// Lets callers use one object one after another, in the order that they came. Where a mutex would
/// hang, it throws: on re-entry, and in a child that was forked in the middle of a turn.
class Turns {
 public:
  class Turn;

 private:
  std::atomic<unsigned> next_ticket_;
  std::atomic<unsigned> serving_;
  std::atomic<unsigned> fork_depth_ = fork_depth();
};

class Turns::Turn {
 public:
  /// `user` says what the object is, in messages.
  Turn(Turns& turns, std::string_view user);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  /// While it lives, this thread works for the holder of a turn, and so must not wait for it.
  class Deputy {
   public:
    explicit Deputy(const Turn& turn) : before_(std::exchange(innermost(), &turn)) {}
    Deputy(const Deputy&) = delete;
    Deputy& operator=(const Deputy&) = delete;
    ~Deputy() { innermost() = before_; }

   private:
    const Turn* before_;
  };

 private:
  static const Turn*& innermost();

  Turns& turns_;
  const Turn* outer_;
};

}  // namespace fusile::detail
