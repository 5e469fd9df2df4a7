#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "routine.hpp"

namespace fusile::cpu::detail {

/// What a run needs, and the next run does not read.
struct Workspace {
  std::shared_ptr<std::byte> arena;
  Bytes arena_size = 0;
  std::vector<Worker> workers;

  void make_room(Bytes size, std::size_t threads, const Microkernels& kernels) {
    if (size > arena_size) {
      arena.reset();
      arena_size = 0;
      arena = fusile::detail::allocate_pages(size);
      arena_size = size;
    }
    if (workers.size() < threads) workers.resize(threads);
    for (Worker& worker : workers) worker.kernels = &kernels;
  }
};

/// One workspace for executors that mostly run in turn, as a model's regions and shapes do.
class SharedWorkspace {
 public:
  struct GiveBack {
    SharedWorkspace* owner;
    void operator()(Workspace* /*workspace*/) const {
      owner->taken_.clear(std::memory_order_release);
    }
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  /// Null while another has it.
  [[nodiscard]] Lease take() {
    return {taken_.test_and_set(std::memory_order_acquire) ? nullptr : &workspace_, {this}};
  }

 private:
  std::atomic_flag taken_;
  Workspace workspace_;
};

}  // namespace fusile::cpu::detail
