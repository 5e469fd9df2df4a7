#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "fusile/graph/bind.hpp"

namespace fusile::python {

namespace nb = nanobind;

/// A mapping of arrays as tensors, on their own elements wherever those are dense. The tensors may
/// be used without the GIL, for as long as this lives.
class LentArrays {
 public:
  explicit LentArrays(nb::handle mapping);

  [[nodiscard]] const std::vector<NamedTensor>& tensors() const { return tensors_; }

 private:
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::vector<NamedTensor> tensors_;
};

/// NumPy arrays that own the tensors' elements, which are copied only if something else has them.
[[nodiscard]] nb::dict to_arrays(std::vector<NamedTensor> tensors);

}  // namespace fusile::python
