#include "fusile/backend/cpu/executor.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>

#include "bound_task.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "progress.hpp"

namespace fusile::cpu {
namespace {

using detail::BoundTask;
using detail::Microkernels;
using fusile::detail::RunMemory;

std::vector<std::size_t> block_counts(const Program& program) {
  std::vector<std::size_t> counts;
  for (const Task& task : program.tasks())
    counts.push_back(runs_on_cores(task.kernel->kind) ? task.block_count() : 1);
  return counts;
}

/// Asks for all the pages of fresh memory at once, which is cheaper than a fault for each.
void populate([[maybe_unused]] float* start, [[maybe_unused]] detail::Index count) {
#ifdef MADV_POPULATE_WRITE
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = start;
  std::size_t size = count * sizeof(float);
  if (std::align(page, page, first, size) != nullptr) madvise(first, size, MADV_POPULATE_WRITE);
#endif
}

const Microkernels& choose_microkernels(std::string_view name) {
  for (const Microkernels* kernels : detail::available_microkernels()) {
    if (name.empty() || kernels->instruction_set == name) return *kernels;
  }
  fusile::detail::fail(ErrorKind::bad_argument, "this machine has no instruction set ", name,
                       "; it has ", instruction_sets());
}

}  // namespace

namespace detail {

/// What clones share: the bound tasks and their packed weights.
class Prepared {
 public:
  Prepared(Program compiled, const Microkernels& chosen, RunMemory& memory, ThreadPool& pool)
      : program(std::move(compiled)), kernels(chosen) {
    for (const Task& task : program.tasks()) {
      tasks.push_back(runs_on_cores(task.kernel->kind)
                          ? std::make_unique<BoundTask>(task, program.weights(), kernels)
                          : nullptr);
    }
    load_weights(memory, pool);
  }

  Program program;
  const Microkernels& kernels;
  std::vector<std::unique_ptr<BoundTask>> tasks;  ///< Null for a host task.

 private:
  struct WeightUses {
    bool unpacked = false;
    std::vector<std::pair<BoundTask::Packing, detail::Index>> packings;  ///< Each with its offset.
  };

  void load_weights(RunMemory& memory, ThreadPool& pool) {
    std::map<std::size_t, WeightUses> uses;
    std::vector<std::pair<const float**, detail::Index>> users;
    detail::Index size = 0;
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      const std::vector<Argument>& arguments = program.tasks()[index].arguments;
      for (std::size_t argument = 0; argument < arguments.size(); ++argument) {
        if (tasks[index] == nullptr || tasks[index]->reads_unpacked(argument))
          uses[arguments[argument].tensor].unpacked = true;
      }
      if (tasks[index] == nullptr || !tasks[index]->packing()) continue;
      const BoundTask::Packing& wanted = *tasks[index]->packing();
      auto& packings = uses[wanted.tensor].packings;
      auto same = std::find_if(packings.begin(), packings.end(), [&](const auto& other) {
        return other.first.step->op->key == wanted.step->op->key &&
               other.first.step->attributes == wanted.step->attributes &&
               other.first.ingredients == wanted.ingredients;
      });
      if (same == packings.end()) {
        same = packings.insert(same, {wanted, size});
        size += fusile::detail::round_up(wanted.routine->packed_size(kernels) + kernels.panel_width,
                                         16);
      }
      users.emplace_back(wanted.packed, same->second);
    }
    // Huge pages gain about 1% here, as weights are prefetched, and a virtual machine can take
    // several times as long to supply them.
    packed_ = fusile::detail::allocate_bytes(size * size_of(DType::float32));
    auto* packed = reinterpret_cast<float*>(packed_.get());
    for (const auto& [user, offset] : users) *user = packed + offset;
    // The largest first, so that what its recipe needs meanwhile does not add to the peak.
    std::vector<const Weight*> order;
    for (const Weight& weight : program.weights()) order.push_back(&weight);
    std::sort(order.begin(), order.end(), [](const Weight* a, const Weight* b) {
      return a->constant.size() > b->constant.size();
    });
    Progress progress(std::array{program.weights().size()});
    progress.run(pool, [&](std::size_t /*stage*/, std::size_t index, std::size_t /*thread*/) {
      const Weight& weight = *order[index];
      const WeightUses& use = uses.at(weight.tensor);
      const Tensor tensor = fusile::detail::aligned(weight.constant.evaluate());
      if (use.unpacked) memory.load(weight, tensor);
      for (const auto& [packing, offset] : use.packings) {
        populate(packed + offset, packing.routine->packed_size(kernels));
        packing.routine->pack(tensor.view(), packed + offset, kernels);
        std::fill_n(packed + offset + packing.routine->packed_size(kernels), kernels.panel_width,
                    0.0F);
      }
    });
  }

  std::shared_ptr<std::byte> packed_;
};

}  // namespace detail

struct Executor::State {
  State(const Program& program, ExecutorOptions given)
      : options(std::move(given)),
        pool(options.pool ? options.pool
                          : make_thread_pool(options.threads != 0 ? options.threads
                                                                  : program.target().cores)),
        memory(program),
        workers(pool->size(), {&choose_microkernels(options.instruction_set)}),
        progress(block_counts(program)) {}

  ExecutorOptions options;
  std::shared_ptr<ThreadPool> pool;
  RunMemory memory;
  std::vector<detail::Worker> workers;
  detail::Progress progress;
  std::shared_ptr<const detail::Prepared> prepared;
};

Executor::Executor(const Program& program, const ExecutorOptions& options) {
  if (program.target().supports != &supports || !program.target().cached ||
      program.target().atomic_add) {
    fusile::detail::fail(ErrorKind::bad_argument, "the program is for ", program.target().name,
                         ", not for the CPU");
  }
  state_ = std::make_unique<State>(program, options);
  state_->prepared = std::make_shared<const detail::Prepared>(
      program, *state_->workers.front().kernels, state_->memory, *state_->pool);
}

Executor::Executor(std::unique_ptr<State> state) : state_(std::move(state)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

Executor Executor::clone() const {
  auto state = std::make_unique<State>(state_->prepared->program, state_->options);
  state->prepared = state_->prepared;
  state->memory.share_weights(state_->memory);
  return Executor(std::move(state));
}

std::vector<NamedTensor> Executor::run(std::span<const NamedTensor> inputs) {
  State& state = *state_;
  state.memory.begin(inputs);
  state.progress.run(*state.pool, [&](std::size_t index, std::size_t block, std::size_t thread) {
    const Task& task = state.prepared->program.tasks()[index];
    const BoundTask* bound = state.prepared->tasks[index].get();
    if (bound == nullptr) return fusile::detail::run_untiled(task, state.memory);
    fusile::detail::blaming([&] { return fusile::detail::printable(task.name); },
                            [&] {
                              bound->run_block(static_cast<std::int64_t>(block), state.memory,
                                               state.workers[thread]);
                            });
  });
  return state.memory.finish();
}

std::string_view Executor::instruction_set() const {
  return state_->prepared->kernels.instruction_set;
}
std::span<const double> Executor::task_seconds() const { return state_->progress.seconds(); }

}  // namespace fusile::cpu
