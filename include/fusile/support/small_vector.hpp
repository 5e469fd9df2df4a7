#pragma once

#include <boost/container/small_vector.hpp>
#include <cstddef>

namespace fusile {

/// A vector whose first `Inline` elements need no allocation.
template <class T, std::size_t Inline>
using SmallVector = boost::container::small_vector<T, Inline>;

}  // namespace fusile
