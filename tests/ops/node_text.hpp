#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/support/random.hpp"

namespace fusile::test {

/// One node with its operands' values, written as words:
///
///     Conv f[n,4,H,W] f[6,2,3,3]~0:1 _ group=2 strides=a,2 *1 -> f[1,2]{0.5,nan}
///
/// A tensor is a type (f, d, h, bf, b, i, i8, u32, ...), its extents, and then its elements or the
/// range of random ones; without extents it is a vector. `_` is an absent operand, `*N` asks for N
/// results, and the expected ones follow `->`. A lower-case letter stands for one random number
/// from 1 to 3, and a capital for one from 5 to 9.
struct TextNode {
  TextNode(std::string_view text, Random& random);

  /// Checks the node, and completes `attributes`.
  TensorTypes infer();
  [[nodiscard]] std::optional<IndexMap> index_map();
  [[nodiscard]] std::vector<Tensor> evaluate();
  /// The node alone in a graph, with its operands as constants.
  [[nodiscard]] Graph graph() const;

  const OpInfo* op = nullptr;
  std::vector<Tensor> operands;
  Attributes attributes;
  std::size_t result_count = 1;
  std::vector<Tensor> expected;
};

/// Valid nodes, at least one for each built-in operator that needs no nested graph.
[[nodiscard]] std::vector<std::string> sample_nodes();

/// How `actual` differs from `expected`; empty if only by rounding.
[[nodiscard]] std::string difference(const Tensor& actual, const Tensor& expected);

}  // namespace fusile::test
