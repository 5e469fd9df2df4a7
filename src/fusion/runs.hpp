#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "fusile/fusion/cascades.hpp"
#include "fusile/fusion/rolling.hpp"

// The runs that the cascade planner chooses among: what each needs, and what it costs.
namespace fusile::detail {

/// Some of the tensors that are live between two kernels. Each has a bit of its own while it lives.
using TensorSet = std::uint32_t;

/// What holds of a schedule, whatever room it gets.
struct CascadePlanner::Facts {
  struct Life {
    TensorSet bit = 0;      ///< None if it always lies off chip, unless it is inside a run.
    std::size_t since = 0;  ///< The first kernel before which it exists.
    Bytes size = 0;
    Bytes filled = 0;     ///< What its writers store, padding left out.
    Bytes read_last = 0;  ///< What its last user reads, if it is an activation.
    Share share;
  };

  /// It depends on the schedule alone: a huge one gets less of a search, or none.
  struct Effort {
    std::size_t longest_run = 64;  ///< By samples. Along other axes, half of it.
    std::size_t beam = 12;         ///< The states that are kept at each boundary.
  };

  Facts(CutTable& cuts, const LevelRoom& level, const Target& chip, const Prices& price_list,
        const CostFunction& cost_function);

  [[nodiscard]] const Work& work(std::size_t kernel, const Cutting& cutting);

  CutTable& table;
  const Schedule& schedule;
  LevelRoom room;
  const Target& target;
  const Prices& prices;
  const CostFunction& tiled;
  std::vector<Life> lives;
  /// Before each kernel, and at the end: the tensors that have bits, largest first.
  std::vector<std::vector<std::size_t>> live;
  /// Before each kernel, and at the end: what the kernels so far cost at the least.
  std::vector<double> unavoidable;
  /// For each kernel, the result that it can write over a dying operand.
  std::vector<std::optional<Takeover>> heirs;
  bool can_keep_activations = true;
  Effort effort;

 private:
  void give_bits();

  std::vector<std::map<std::pair<pattern::Axis, std::int64_t>, Work>> works_;
};

/// A run that ends at one kernel, and grows backwards.
class GrowingRun {
 public:
  /// Which of the tensors that are live before it, and of those that it leaves, lie on chip.
  struct Ends {
    TensorSet before = 0;
    TensorSet leaving = 0;
  };

  /// It may grow as far as `earliest`.
  GrowingRun(CascadePlanner::Facts& facts, const Cutting& cutting, std::size_t earliest,
             std::size_t last);

  /// Takes in kernels until `first` is its first. They are never given up.
  void grow_to(std::size_t first);

  /// The most that the tensors inside it take at once.
  [[nodiscard]] const Share& inner_share() const { return inner_peak_; }
  /// The least in which it can run with those ends.
  [[nodiscard]] Share least_share(const Ends& ends) const;

  /// Its cost in `capacity`, or unless it may `tile`, perhaps only a bound. Adds what it decides to
  /// `plan`, if there is one.
  [[nodiscard]] std::optional<Work::Outcome> cost(const Ends& ends, const Share& capacity,
                                                  bool tile, SlicePlan* plan = nullptr) const;

 private:
  struct Member {
    const Work* work;
    std::uint64_t inside = 0;  ///< The arguments whose tensors live only in the run.
    Share inner;               ///< What such tensors take while it runs.
  };

  [[nodiscard]] Member& member(std::size_t kernel) { return members_[last_ - kernel]; }
  void take_inside(std::size_t tensor, const Track& track);
  void find_takeover();
  [[nodiscard]] bool is_on_chip(std::size_t tensor, const Ends& ends) const;
  [[nodiscard]] bool can_make(const std::optional<Takeover>& takeover, const Ends& ends) const;
  [[nodiscard]] Share share(const Ends& ends, const std::optional<Takeover>& takeover) const;

  CascadePlanner::Facts* facts_;
  Cutting cutting_;
  std::size_t earliest_;
  std::size_t first_;
  std::size_t last_;
  std::optional<Cascade> cascade_;
  std::vector<Member> members_;  ///< The last kernel first.
  /// Those whose weights are worth keeping, by what each byte saves.
  std::vector<std::size_t> holders_;
  Bytes joined_rings_ = 0;
  Share rings_;
  Share inner_peak_;
  std::optional<Takeover> takeover_;
  /// Of a whole kernel, if its tiles turn out to load all of the operand first. It is a last
  /// resort.
  std::optional<Takeover> overlay_;
};

}  // namespace fusile::detail
