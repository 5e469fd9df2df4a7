#include "fusile/compile/fit.hpp"

#include <array>
#include <cmath>
#include <range/v3/algorithm/any_of.hpp>

#include "fusile/compile/chip_file.hpp"
#include "fusile/tiling/cost.hpp"

namespace fusile {
namespace {

/// The logarithm of how much slower each part of a `Workload` is, and last, a task's fixed cost.
using Slowdowns = std::array<double, Workload().busy.size() + 1>;
constexpr std::size_t per_task = Workload().busy.size();

class RateFitter {
 public:
  RateFitter(const Program& program, std::span<const MeasuredTask> measured)
      : program_(program), measured_(measured) {}

  [[nodiscard]] double mean_square(const Slowdowns& logs) const {
    Slowdowns factors{};
    std::transform(logs.begin(), logs.end(), factors.begin(),
                   [](double log) { return std::exp(log); });
    Target target = program_.target();
    target.task_cycles *= factors[per_task];
    target.rates.dram_bytes /= factors[Workload::dram];
    double total = 0;
    for (const auto& [index, cycles] : measured_) {
      const Task& task = program_.tasks()[index];
      Workload work = *task.workload;
      for (std::size_t part = 0; part < per_task; ++part) work.busy[part] *= factors[part];
      const double least = detail::least_cycles(task.dram_bytes, target.cores, target);
      total += std::pow(std::log(std::max({work.cycles(target), least, 1.0}) / cycles), 2);
    }
    return total / static_cast<double>(measured_.size());
  }

  /// The model is full of maxima, and so has no useful gradient: a unit that hides behind another
  /// shows only after a long step. So this tries steps, from long to short.
  [[nodiscard]] Slowdowns search() const {
    const std::vector<Slowdowns> ways = directions();
    Slowdowns best{};
    double least = cost(best);
    for (int halvings = 0; halvings < 3 * scales; ++halvings) {
      const double step = std::ldexp(2, -(halvings % scales));
      for (int round = 0, moves = 1; moves > 0 && round < 100; ++round) {
        moves = 0;
        for (const Slowdowns& way : ways) {
          Slowdowns trial = best;
          for (std::size_t part = 0; part < trial.size(); ++part) trial[part] += step * way[part];
          if (const double found = cost(trial); found < least) {
            least = found;
            best = trial;
            ++moves;
          }
        }
      }
    }
    return best;
  }

 private:
  static constexpr int scales = 11;

  /// Of two equally good fits, the one that changes less wins.
  [[nodiscard]] double cost(const Slowdowns& logs) const {
    double change = 0;
    for (const double log : logs) change += std::abs(log);
    return mean_square(logs) + (1e-5 * change);
  }

  /// Each part that is at work, each two of them, and all, in either sense.
  [[nodiscard]] std::vector<Slowdowns> directions() const {
    std::vector<std::size_t> parts{per_task};
    for (std::size_t part = 0; part < per_task; ++part) {
      if (ranges::any_of(measured_, [&](const MeasuredTask& one) {
            return program_.tasks()[one.task].workload->busy[part] > 0;
          }))
        parts.push_back(part);
    }
    std::vector<Slowdowns> ways;
    for (const double sense : {1, -1}) {
      Slowdowns all{};
      for (const std::size_t part : parts) all[part] = sense;
      ways.push_back(all);
      for (const std::size_t part : parts) {
        for (const std::size_t other : parts) {
          Slowdowns& way = ways.emplace_back();
          way[other] = other < part ? sense : -sense;
          way[part] = sense;
        }
      }
    }
    return ways;
  }

  const Program& program_;
  std::span<const MeasuredTask> measured_;
};

void check_measurements(const Program& program, std::span<const MeasuredTask> measured) {
  const auto refuse = [](const auto&... why) { detail::fail(ErrorKind::bad_argument, why...); };
  if (program.target().estimate_cycles != nullptr)
    refuse(program.target().name, " has a cost model of its own, which does not go by its rates");
  if (measured.empty()) refuse("there are no measurements");
  for (const auto& [task, cycles] : measured) {
    if (task >= program.tasks().size())
      refuse("there is no task ", task, "; the plan has ", program.tasks().size());
    if (program.tasks()[task].workload == nullptr)
      refuse("task ", task, " does not run on the cores, or its program was read from a file");
    if (!std::isfinite(cycles) || cycles <= 0)
      refuse("task ", task, " cannot take ", cycles, " cycles");
  }
}

Target slowed(Target target, const Slowdowns& logs) {
  const auto slower = [&](std::size_t part) { return std::exp(logs[part]); };
  target.task_cycles *= slower(per_task);
  target.tile_cycles *= slower(Workload::tiles);
  target.dma.descriptor_cycles *= slower(Workload::descriptors);
  target.rates.dram_bytes /= slower(Workload::dram);
  target.rates.l2_bytes /= slower(Workload::l2);
  target.rates.vector_bytes /= slower(Workload::vector);
  target.rates.multiply_adds /= slower(Workload::matrix);
  target.rates.depthwise_multiply_adds /= slower(Workload::matrix);
  for (std::size_t engine = 0; engine < target.engines.size(); ++engine) {
    const double rate =
        target.engines[engine].elements_per_cycle / slower(Workload::engines + engine);
    set_trait(target, detail::join_text("engines.", engine, ".elements_per_cycle"),
              detail::join_text(rate));
  }
  return target;
}

}  // namespace

FittedChip fit_rates(const Program& program, std::span<const MeasuredTask> measured) {
  check_measurements(program, measured);
  const RateFitter fitter(program, measured);
  const Slowdowns best = fitter.search();
  return {slowed(program.target(), best), std::sqrt(fitter.mean_square({})),
          std::sqrt(fitter.mean_square(best))};
}

}  // namespace fusile
