#pragma once

#include <mutex>

#include "fusile/ops/resize.hpp"
#include "routine.hpp"

namespace fusile::cpu::detail {

/// What each position along each axis of a Resize's result is made of. Planning asks for many
/// routines that never run, so the lists are made when they are first read.
class ResizeTaps {
 public:
  struct Axis {
    std::vector<Index> starts{0};  ///< Each result's first tap, and then the count of all.
    std::vector<Index> positions;
    std::vector<float> weights;
  };

  /// Nothing if the scales are not known, or if some of the result lies outside a crop.
  static std::optional<ResizeTaps> of(const Signature& node) {
    if (!node.tensor(node.has(2) ? 2 : 3)) return std::nullopt;
    auto all = op::Resize::resamplings(node);
    if (!all) return std::nullopt;
    for (const op::kit::Resampling& axis : *all) {
      if (axis.to == 0 || axis.from == 0 || axis.taps(0).empty() || axis.taps(axis.to - 1).empty())
        return std::nullopt;
    }
    ResizeTaps taps;
    taps.axes_ = std::move(*all);
    return taps;
  }

  [[nodiscard]] bool resamples(std::size_t axis) const { return !axes_[axis].is_identity(); }

  /// @pre it resamples that axis
  [[nodiscard]] const Axis& along(std::size_t axis) const {
    std::call_once(lists_->made, [this] { make_lists(); });
    return lists_->axes[axis];
  }

 private:
  struct Lists {
    std::once_flag made;
    std::vector<Axis> axes;
  };

  void make_lists() const {
    lists_->axes.assign(axes_.size(), {});
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      Axis& list = lists_->axes[axis];
      for (Index at = 0; resamples(axis) && at < axes_[axis].to; ++at) {
        for (const auto& [position, weight] : axes_[axis].taps(at)) {
          list.positions.push_back(position);
          list.weights.push_back(static_cast<float>(weight));
        }
        list.starts.push_back(std::ssize(list.positions));
      }
    }
  }

  std::vector<op::kit::Resampling> axes_;
  std::unique_ptr<Lists> lists_ = std::make_unique<Lists>();
};

}  // namespace fusile::cpu::detail
