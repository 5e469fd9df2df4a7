// Greedy decoding, with a cache that stays in the session and grows in place.
#include <algorithm>
#include <iostream>

#include "expect.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/compile/generic_session.hpp"
#include "model.hpp"

namespace {

std::int64_t likeliest(const fusile::Tensor& logits) {
  const std::vector<float> scores = logits.values<float>();
  const auto last_row = scores.end() - decoding::vocabulary;
  return std::max_element(last_row, scores.end()) - last_row;
}

}  // namespace

int main() {
  using decoding::as_row, decoding::empty_cache;
  const fusile::Graph graph = decoding::language_model();
  std::vector<std::int64_t> text{3, 1, 4};

  fusile::GenericSession session(fusile::compile_generic(
      "cpu", graph,
      {.dims = {{"past", 0, 511}}, .carry = {{"present.k", "past.k"}, {"present.v", "past.v"}}}));
  auto outputs =
      session.run({{"ids", as_row(text)}, {"past.k", empty_cache()}, {"past.v", empty_cache()}});
  while (text.size() < 80) {
    text.push_back(likeliest(outputs[0].tensor));
    outputs = session.run({{"ids", as_row({text.back()})}});
  }

  for (const std::int64_t token : text) std::cout << token << ' ';
  std::cout << '\n';
  // The whole text at once, with no cache, leads to the same next token.
  const auto at_once = fusile::reference::run(
      graph, {{"ids", as_row(text)}, {"past.k", empty_cache()}, {"past.v", empty_cache()}});
  expect(likeliest(at_once[0].tensor) == likeliest(outputs[0].tensor));
}
