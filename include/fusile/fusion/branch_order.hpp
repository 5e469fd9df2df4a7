#pragma once

#include <cstddef>
#include <vector>

#include "fusile/fusion/cuts.hpp"

namespace fusile::detail {

/// The kernels in an order that lowers the peak of live bytes in some stretch of branches, found by
/// a search over the sets of finished kernels. Empty if it finds none.
[[nodiscard]] std::vector<std::size_t> leaner_order(const CutTable& table);

}  // namespace fusile::detail
