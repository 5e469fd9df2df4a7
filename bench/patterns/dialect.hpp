#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OwningOpRef.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <array>
#include <string>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/support/fixed_string.hpp"

// Operators as a registered MLIR dialect, and a graph in such a dialect.
namespace fusile::bench {

/// Not `ConstantLike`, which would make MLIR's driver spend time on uniquing them.
struct Literal {
  static constexpr std::string_view name = "Constant";
  static constexpr std::array<OperandSpec, 0> operands{};
  static constexpr std::array attributes{attribute("value", AttributeKind::tensor)};
};

/// The schema's size if it has no such attribute.
constexpr std::size_t attribute_place(const OpSchema& schema, std::string_view name) {
  std::size_t place = 0;
  while (place < schema.attributes.size() && schema.attributes[place].name != name) ++place;
  return place;
}

/// As TableGen would write it: attributes are properties, stored in the operation itself.
template <FixedString Dialect, class Model>
class MlirOp
    : public mlir::Op<MlirOp<Dialect, Model>, mlir::OpTrait::ZeroRegions, mlir::OpTrait::OneResult,
                      mlir::OpTrait::ZeroSuccessors, mlir::OpTrait::VariadicOperands,
                      mlir::MemoryEffectOpInterface::Trait> {
  static constexpr const OpSchema& schema = schema_of<Model>;
  static constexpr std::size_t count = schema.attributes.size();

 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MlirOp)
  using MlirOp::Op::Op;
  using Stored = std::array<mlir::Attribute, count>;
  using Properties = std::conditional_t<count == 0, mlir::EmptyProperties, Stored>;

  static llvm::StringRef getOperationName() {
    static const std::string name = detail::join_text(Dialect.view(), '.', Model::name);
    return name;
  }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
  static void build(mlir::OpBuilder& /*builder*/, mlir::OperationState& state, mlir::Type type,
                    mlir::ValueRange operands, [[maybe_unused]] const Stored& stored = {}) {
    state.addOperands(operands);
    state.addTypes(type);
    if constexpr (count != 0) state.getOrAddProperties<Stored>() = stored;
  }
  /// None, so that MLIR may erase it when it is dead.
  void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& /*effects*/) {}

  static std::optional<mlir::Attribute> getInherentAttr(mlir::MLIRContext* /*context*/,
                                                        const Stored& stored,
                                                        llvm::StringRef name) {
    const std::size_t place = attribute_place(schema, name);
    return place < count ? std::optional(stored[place]) : std::nullopt;
  }
  static void setInherentAttr(Stored& stored, llvm::StringRef name, mlir::Attribute value) {
    if (const std::size_t place = attribute_place(schema, name); place < count) {
      stored[place] = value;
    }
  }
  static void populateInherentAttrs(mlir::MLIRContext* /*context*/, const Stored& stored,
                                    mlir::NamedAttrList& list) {
    for (std::size_t place = 0; place < count; ++place) {
      if (stored[place]) list.append(llvm::StringRef(schema.attributes[place].name), stored[place]);
    }
  }
  static llvm::hash_code computePropertiesHash(const Stored& stored) {
    return llvm::hash_combine_range(stored.begin(), stored.end());
  }

  // The benchmark neither verifies, parses nor prints its operations.
  static mlir::LogicalResult verifyInherentAttrs(const auto&... /*any*/) { return mlir::success(); }
  static mlir::LogicalResult setPropertiesFromAttr(const auto&... /*any*/) {
    return mlir::failure();
  }
  static mlir::Attribute getPropertiesAsAttr(const auto&... /*any*/) { return {}; }
};

mlir::MLIRContext& mlir_context();

template <FixedString Name, class... Models>
class MlirDialect : public mlir::Dialect {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MlirDialect)

  explicit MlirDialect(mlir::MLIRContext* owner)
      : Dialect(getDialectNamespace(), owner, mlir::TypeID::get<MlirDialect>()) {
    addOperations<MlirOp<Name, Literal>, MlirOp<Name, Models>...>();
    // For the inputs and outputs.
    allowUnknownOperations();
  }

  static llvm::StringRef getDialectNamespace() { return Name.view(); }
};

struct MlirGraph {
  enum class Constants : std::uint8_t {
    own,     ///< Each is an operation just before its first reader. A large one is a splat.
    shared,  ///< All are a few operations without a value, which spares MLIR's driver the visits.
  };

  MlirGraph(const Graph& graph, const mlir::Dialect& dialect, Constants constants);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::Block* block;
  std::vector<mlir::Operation*> nodes;  ///< Those of `graph`, in its order.
};

}  // namespace fusile::bench
