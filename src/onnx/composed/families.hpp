#pragma once

#include <span>
#include <string_view>

#include "formulas.hpp"

namespace fusile::detail::composed {

struct Named {
  std::string_view op;
  Composer::Composition composition;
};

using Family = std::span<const Named>;

// In ONNX's own domain.
Family recurrences();
Family signal_processing();
Family rearrangements();
Family random_draws();
Family sequence_operators();
Family runtime_extras();

// In `com.microsoft`, as ONNX Runtime's ContribOperators.md defines them.
Family contrib_layers();
Family contrib_attention();
Family contrib_quantized();

/// `a @ b` in floats, of an `a` that is quantised over its own range.
Term dynamically_quantized_product(const Term& a, const Term& b, const Term& b_scale,
                                   const Term& b_zero_point);
Terms dynamically_quantized_lstm(Composer& c);

}  // namespace fusile::detail::composed
