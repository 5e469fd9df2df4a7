#pragma once

#include "fusile/graph/graph.hpp"
#include "fusile/program/flow.hpp"
#include "wire.hpp"

// Plain structs that stand in a file for types which hide their members or hold pointers.
namespace fusile::detail::wire {

struct OperatorRecord {
  std::string_view domain;
  std::string_view name;
  int version = 1;
};

struct TensorRecord {
  DType dtype = DType::none;
  Extents extents;
  std::optional<Bytes> offset;
};

struct WeightRecord {
  TensorRecord elements;
  Bytes offset = 0;
  std::size_t tensor = 0;
};

struct PackedWeightRecord {
  std::size_t weight = 0;
  std::string_view packing;
  std::string_view instruction_set;
  Bytes offset = 0;
  Bytes size = 0;
};

struct TilingDataRecord {
  std::string bytes;
  std::vector<std::size_t> kinds;
};

/// Exactly one is present.
struct InstructionRecord {
  std::optional<For> loop;
  std::optional<End> end;
  std::optional<Load> load;
  std::optional<Step> step;
  std::optional<Store> store;
  std::optional<Move> move;
  std::optional<Wait> wait;
  std::optional<Alias> alias;
  std::optional<Roll> roll;
  std::optional<Lead> lead;
};

/// So that an empty list can be told from none.
template <class Items>
struct ListRecord {
  Items items;
};

struct DTypeSetRecord {
  bool all = false;  ///< Types that are added later too.
  std::vector<DType> dtypes;
};

/// Exactly one of the values is present.
struct AttributeRecord {
  std::string_view name;
  std::optional<std::int64_t> integer;
  std::optional<double> real;
  std::optional<std::string_view> text;
  std::optional<ListRecord<Extents>> integers;
  std::optional<ListRecord<std::vector<double>>> reals;
  std::optional<Tensor> tensor;
  std::optional<std::shared_ptr<const Graph>> graph;
};

struct FactorRecord {
  DimAtom::Kind kind = DimAtom::Kind::symbol;
  std::string_view name;
  Dim left;
  Dim right;
};

struct TermRecord {
  std::int64_t coefficient = 0;
  std::vector<FactorRecord> factors;
};

/// An input, with its default; a constant; or else a list of symbolic dimensions.
struct ValueRecord {
  std::string_view name;
  TensorType type;
  std::optional<Constant> constant;
  Dims dims;
};

struct NodeRecord {
  const OpInfo* op = nullptr;
  std::string_view name;
  std::vector<std::size_t> operands;
  Attributes attributes;
  std::size_t result_count = 1;
};

struct OutputRecord {
  std::string_view name;
  std::size_t value = 0;
};

/// Values are numbered in this order: inputs, literals, and the nodes' results.
struct GraphRecord {
  std::vector<ValueRecord> inputs;
  std::vector<ValueRecord> literals;
  std::vector<NodeRecord> nodes;
  std::vector<OutputRecord> outputs;
};

/// It views the graph's names.
[[nodiscard]] GraphRecord record_of(const Graph& graph);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define FUSILE_STORED_AS(T, As)                         \
  template <>                                           \
  struct Stored<T> {                                    \
    using Record = As;                                  \
    static Record save(Saving& saving, T const& value); \
    static T load(Loading& loading, Record record);     \
  }
// NOLINTEND(bugprone-macro-parentheses)

FUSILE_STORED_AS(const OpInfo*, std::size_t);
FUSILE_STORED_AS(std::shared_ptr<const Kernel>, std::size_t);
FUSILE_STORED_AS(DTypeSet, DTypeSetRecord);
FUSILE_STORED_AS(Transfers, ListRecord<std::vector<Transfers::Route>>);
FUSILE_STORED_AS(Constant, TensorRecord);
FUSILE_STORED_AS(Tensor, TensorRecord);
FUSILE_STORED_AS(Weight, WeightRecord);
FUSILE_STORED_AS(TilingData, TilingDataRecord);
FUSILE_STORED_AS(Instruction, InstructionRecord);
FUSILE_STORED_AS(Attributes, ListRecord<std::vector<AttributeRecord>>);
FUSILE_STORED_AS(Dim, ListRecord<std::vector<TermRecord>>);
FUSILE_STORED_AS(std::shared_ptr<const Graph>, GraphRecord);
FUSILE_STORED_AS(std::shared_ptr<const Flow>, Flow);
FUSILE_STORED_AS(Program, ProgramParts);

#undef FUSILE_STORED_AS

/// One of a target's lists.
template <class Item>
struct Stored<std::span<const Item>> {
  using Record = ListRecord<std::vector<Item>>;

  static Record save(Saving& /*saving*/, std::span<const Item> value) {
    return {{value.begin(), value.end()}};
  }

  static std::span<const Item> load(Loading& loading, Record record) {
    const auto kept = std::make_shared<const Record>(std::move(record));
    loading.viewed.push_back(kept);
    return kept->items;
  }
};

}  // namespace fusile::detail::wire
