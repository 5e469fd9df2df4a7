#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fusile/graph/constant.hpp"
#include "table.hpp"

// The main subgraph of a file as plain records, every index in which has been checked.
namespace fusile::detail::tflite {

using Numbers = std::vector<std::int64_t>;

/// real = (integer - zero) * scale, for the whole tensor or for each position along `axis`.
struct Grid {
  std::vector<double> scales;
  Numbers zeros;
  std::int64_t axis = 0;

  friend bool operator==(const Grid&, const Grid&) = default;
};

struct TensorRecord {
  std::string name;
  DType dtype = DType::none;
  Extents extents;
  Numbers signature;  ///< The extents, with -1 for those that are open; or empty.
  std::optional<Grid> grid;
  std::optional<Tensor> elements;
};

struct OperatorRecord {
  std::string name;  ///< As the schema spells it: CONV_2D.
  Numbers inputs;    ///< -1 for an absent one.
  Numbers outputs;
  Table options;
};

struct Subgraph {
  explicit Subgraph(const InputFile& file);

  std::vector<TensorRecord> tensors;
  std::vector<OperatorRecord> operators;
  Numbers inputs;
  Numbers outputs;
  std::set<std::string> lacking;  ///< The kinds of tensor that fusile has no form for.
};

}  // namespace fusile::detail::tflite
