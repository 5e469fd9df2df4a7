#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../support/file.hpp"
#include "fusile/graph/shape.hpp"
#include "fusile/ops/dtype_codes.hpp"

// ONNX's messages as plain structs. Their strings and weights point into the file.
namespace fusile::detail {

/// How deeply graphs and function calls may nest.
inline constexpr int deepest_nesting = 64;

using Entries = std::vector<std::pair<std::string_view, std::string_view>>;

/// A message's `doc_string` and `metadata_props`, as encoded fields. Null for the many without.
using Notes = std::unique_ptr<std::string>;

struct TensorMessage {
  std::string_view name;
  Extents extents;
  std::int64_t element_type = 0;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  Entries external_data;
  std::string_view encoded;  ///< The whole message, whose typed fields are decoded on demand.
  Notes notes;
};

struct ValueMessage {
  struct Axis {
    std::int64_t extent = -1;
    std::string_view symbol;
  };

  std::string_view name;
  std::string_view doc_string;
  std::string_view container;  ///< What holds the tensors, such as "sequences"; mostly empty.
  std::int64_t element_type = 0;
  std::optional<std::vector<Axis>> shape;
  Notes notes;  ///< Without the `doc_string`.
};

struct GraphMessage;

struct AttributeMessage {
  /// `AttributeProto.AttributeType`, as far as operators use it.
  enum class Type : std::uint8_t {
    undefined,
    real,
    integer,
    text,
    tensor,
    graph,
    reals,
    integers,
    texts
  };

  std::string_view name;
  std::string_view reference;  ///< The attribute of the enclosing function that gives the value.
  Type type = Type::undefined;
  double real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<std::string_view> texts;
  std::vector<double> reals;
  std::vector<std::int64_t> integers;
  std::unique_ptr<TensorMessage> tensor;
  std::unique_ptr<GraphMessage> graph;
  std::size_t encoded_size = 0;
  Notes notes;
};

struct NodeMessage {
  std::string_view name;
  std::string_view op;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeMessage> attributes;
  std::size_t encoded_size = 0;
  Notes notes;
};

struct GraphMessage {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeMessage> nodes;
  std::vector<TensorMessage> initializers;
  std::vector<ValueMessage> inputs;
  std::vector<ValueMessage> outputs;
  std::vector<ValueMessage> noted_values;  ///< The `value_info` that has more than types.
  std::vector<ValueMessage> typed_values;  ///< The rest of it.
  Entries properties;
  bool has_sparse_initializers = false;
};

/// Versions by domain. ONNX's own domain is always spelt "".
using OpsetImports = std::vector<std::pair<std::string_view, std::int64_t>>;

/// Of two imports of one domain, the higher counts.
inline std::optional<std::int64_t> version_of(const OpsetImports& imports,
                                              std::string_view domain) {
  std::optional<std::int64_t> highest;
  for (const auto& [name, version] : imports) {
    if (name == domain && highest < version) highest = version;
  }
  return highest;
}

struct FunctionMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeMessage> defaults;
  std::vector<NodeMessage> nodes;
  OpsetImports opsets;
};

struct ModelMessage {
  std::int64_t ir_version = 0;
  std::int64_t model_version = 0;
  std::string_view producer_name;
  std::string_view producer_version;
  std::string_view domain;
  std::string_view doc_string;
  OpsetImports opsets;
  GraphMessage graph;
  std::vector<FunctionMessage> functions;
  Entries properties;
  std::size_t encoded_size = 0;
};

/// A model's file, without the `raw_data` of `OpenFile::large_size` or more.
InputFile read_outline(const OpenFile& file);

/// These two throw `bad_file`, saying what the file is if they can tell.
ModelMessage parse_model(const InputFile& file);
TensorMessage parse_tensor(const InputFile& file);

/// The elements in the typed fields of `tensor`, in the layout of `raw_data`.
std::string typed_elements(const TensorMessage& tensor, DType dtype);

}  // namespace fusile::detail
