#pragma once

#include <span>
#include <string_view>

#include "fusile/graph/index_map.hpp"
#include "fusile/support/error.hpp"

// The planner indexes by what an index map says, so a user's is checked first.
namespace fusile::detail {

class IndexMapCheck {
 public:
  IndexMapCheck(std::string_view op, std::span<const TensorType> results)
      : op_(op), results_(results), rank_(static_cast<int>(results.front().rank())) {}

  /// An absent operand is null.
  void run(const IndexMap& map, std::span<const TensorType* const> operands) {
    require(map.inputs.size() >= operands.size(), "has ", map.inputs.size(), " accesses for ",
            operands.size(), " operands");
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (operands[index] != nullptr) check(map.inputs[index], *operands[index], "operand ", index);
    }
    require(map.other_outputs.size() + 1 >= results_.size(), "has ", map.other_outputs.size(),
            " other_outputs for ", results_.size(), " results");
    for (std::size_t index = 1; index < results_.size(); ++index) {
      check(map.other_outputs[index - 1], results_[index], "result ", index);
      for (const AxisAccess& along : map.other_outputs[index - 1]) {
        require(along == AxisAccess::whole() || along == AxisAccess::same(along.axis),
                "may use only same and whole for result ", index);
      }
    }
    for (const int axis : map.undivided_axes) require_result_axis(axis);
  }

 private:
  static constexpr int most_reductions = 64;

  void require(bool holds, const auto&... flaw) const {
    if (!holds) fail(ErrorKind::bad_argument, "the index map of ", op_, ' ', flaw...);
  }

  void require_result_axis(int axis) const {
    require(axis >= 0 && axis < rank_, "names axis ", axis, " of a result that has ", rank_);
  }

  void check(const Access& access, const TensorType& type, const char* role, std::size_t index) {
    require(access.size() == type.rank(), "gives ", access.size(), " axes for ", role, index,
            ", which has ", type.rank());
    for (std::size_t axis = 0; axis < access.size(); ++axis) {
      const AxisAccess& along = access[axis];
      if (along.kind == AxisAccess::Kind::window) {
        require_result_axis(along.axis);
        require(along.extent >= 1 && along.divisor >= 1,
                "has a window whose extent or divisor is below 1, for ", role, index);
      } else if (along.kind == AxisAccess::Kind::reduced) {
        check_reduction(along.axis, type.shape[axis]);
      }
    }
  }

  void check_reduction(int number, const Dim& extent) {
    require(number >= 0 && number < most_reductions, "numbers a reduction ", number);
    for (const auto& [other, its_extent] : reductions_) {
      require(other != number || *its_extent == extent, "runs reduction ", number, " over both ",
              *its_extent, " and ", extent, " positions");
    }
    reductions_.emplace_back(number, &extent);
  }

  std::string_view op_;
  std::span<const TensorType> results_;
  int rank_;
  std::vector<std::pair<int, const Dim*>> reductions_;
};

}  // namespace fusile::detail
