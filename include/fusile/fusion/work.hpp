#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "fusile/fusion/stride.hpp"

// What one kernel costs, whole or in slices, for each way of laying its arguments on and off chip.
namespace fusile::detail {

struct LaunchCost {
  std::vector<Bytes> traffic;  ///< What the tiles move, for each argument.
  double cycles = 0;
  std::uint64_t loaded_first = 0;  ///< As `loaded_before_storing` gives.
};

/// Of a part of a kernel, with a bit in `off_chip` for each argument that lies there. Nothing if no
/// tiles fit.
using CostFunction = std::function<std::optional<LaunchCost>(
    const ScheduledKernel&, const Box& range, std::uint64_t off_chip)>;

/// The objective as one number. No price depends on a memory's size, so that more memory can only
/// widen the choice.
class Prices {
 public:
  Prices(Objective objective, const Target& target, Bytes floor)
      : timed_(objective == Objective::time),
        byte_(timed_ ? 1 / (target.rates.dram_bytes * target.cores) : 1),
        // For traffic it only breaks near ties: five thousand tasks weigh 1% of the floor.
        task_(timed_ ? target.task_cycles : static_cast<double>(floor) / 500'000) {}

  [[nodiscard]] bool timed() const { return timed_; }

  /// For tasks that move `bytes` off chip, and would otherwise take `cycles`.
  [[nodiscard]] double of(Bytes bytes, std::int64_t tasks = 0, double cycles = 0) const {
    const double moving =
        (static_cast<double>(bytes) * byte_) + (static_cast<double>(tasks) * task_);
    return timed_ ? std::max(moving, cycles) : moving;
  }

 private:
  bool timed_;
  double byte_;
  double task_;
};

/// An amount of a level.
struct Share {
  std::int64_t units = 0;
  int slots = 0;

  Share& operator+=(const Share& other) {
    return *this = {units + other.units, slots + other.slots};
  }
  friend Share operator+(Share a, const Share& b) { return a += b; }
  friend Share operator-(const Share& a, const Share& b) {
    return {a.units - b.units, a.slots - b.slots};
  }
  [[nodiscard]] bool holds(const Share& other) const {
    return other.units <= units && other.slots <= slots;
  }
};

/// How a run is cut. With no band, it is one whole kernel.
struct Cutting {
  pattern::Axis axis = pattern::Axis::batch;
  std::int64_t band = 0;

  friend bool operator==(const Cutting&, const Cutting&) = default;
};

class Work {
 public:
  struct Operand {
    std::size_t index = 0;  ///< Among the arguments.
    std::size_t tensor = 0;
    bool written = false;
    std::uint64_t bits = 0;  ///< Its own, and those of the arguments that read the very same.
    Bytes touched = 0;       ///< What its windows cover, over all slices.
    Bytes spanned = 0;       ///< Likewise, with the gaps that staging it would fetch too.
    Share staging;           ///< None if it cannot be staged.
  };

  struct Outcome {
    double cost = 0;
    std::uint64_t staged = 0;
    bool exact = true;  ///< Otherwise the cost is a lower bound, and the tiler must be asked.
  };

  Work(CutTable& table, std::size_t kernel, const Cutting& cutting, const LevelRoom& room,
       Bytes bundle_alignment);

  struct Setting {
    std::uint64_t on_chip = 0;
    Share spare;                     ///< To stage other arguments in, for a task.
    std::uint64_t loaded_first = 0;  ///< Those that the result overwrites.
  };

  /// Without a cost function it may give only a bound. Nothing if it cannot run so.
  [[nodiscard]] std::optional<Outcome> cost(const Setting& setting, const Prices& prices,
                                            const CostFunction* tiled) const;

  /// Those that are not `weights`.
  [[nodiscard]] std::span<const Operand> activations() const {
    return std::span(operands_).first(activation_count_);
  }
  /// A bit for each argument that a run can keep in its bundle.
  [[nodiscard]] std::uint64_t weights() const { return weights_.bits; }
  [[nodiscard]] Bytes bundled_size() const { return bundled_size_; }
  /// How often the slices read those bytes.
  [[nodiscard]] double weight_reads() const { return weight_reads_; }

 private:
  /// `count` slices that are taken to be like this one.
  struct Typical {
    Box range;
    std::int64_t count;
  };

  void choose_typical_slices(CutTable& table, std::size_t kernel, const Cutting& cutting);
  [[nodiscard]] Operand measure(std::size_t index, const LevelRoom& room) const;
  [[nodiscard]] const std::optional<LaunchCost>& ask(std::uint64_t off_chip,
                                                     const CostFunction& tiled) const;
  [[nodiscard]] std::optional<Outcome> cheapest_staging(const Setting& setting, double least,
                                                        const Prices& prices,
                                                        const CostFunction& tiled) const;

  const ScheduledKernel* kernel_;
  SmallVector<Typical, 3> typical_;
  std::int64_t launches_ = 0;
  std::vector<Operand> operands_;
  std::size_t activation_count_ = 0;
  Operand weights_;  ///< All of them as one.
  Bytes bundled_size_ = 0;
  double weight_reads_ = 0;
  std::uint64_t never_on_chip_ = 0;
  std::uint64_t all_ = 0;
  mutable std::vector<std::pair<std::uint64_t, std::optional<LaunchCost>>> answers_;
};

}  // namespace fusile::detail
