#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "encoder.hpp"
#include "lower.hpp"
#include "weights.hpp"

namespace fusile::detail {

/// A `GraphProto` but for its name, and what its model must hold for it.
struct ExportedGraph {
  Encoder graph;
  std::size_t nodes = 0;
  std::vector<Encoder> functions;
  std::map<std::string, std::int64_t> opsets;  ///< By domain.
};

ExportedGraph export_graph(const LoweredGraph& lowered, int opset, WeightWriter& weights);

inline Encoder encode_opset(std::string_view domain, std::int64_t version) {
  return Encoder().text(field::opset::domain, domain).integer(field::opset::version, version);
}

}  // namespace fusile::detail
