#pragma once

#include <doctest/doctest.h>

#include "fusile/graph/dump.hpp"
#include "fusile/pattern/detail/bindings.hpp"
#include "image_graph.hpp"
#include "oracle.hpp"

namespace fusile::test {

/// What the engine has matched, in the oracle's form.
inline Solution solution_of(const engine::Bindings<Graph>& found, engine::Index capture_count) {
  Solution solution{{found.members.begin(), found.members.end()},
                    {found.outputs.begin(), found.outputs.end()}};
  for (engine::Index slot = 0; slot < capture_count; ++slot) {
    const engine::Capture& capture = found.captures[slot];
    const auto note = [&](const engine::Binding<Graph>* bound) {
      CHECK((bound != nullptr || capture.optional));
      if (bound == nullptr) return;
      solution.captures.insert(detail::join_text(
          capture.name(), '=',
          bound->attribute != nullptr     ? to_string(*bound->attribute)
          : bound->value == ValueId::none ? to_string(found.dims[bound->index])
                                          : detail::join_text('%', index_of(bound->value))));
    };
    if (capture.hidden()) continue;
    if (capture.repetition == engine::nothing) {
      note(found.find(slot));
    } else {
      found.for_each(slot, note);
    }
  }
  return solution;
}

}  // namespace fusile::test
