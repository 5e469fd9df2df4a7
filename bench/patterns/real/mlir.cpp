#include <mlir/IR/PatternMatch.h>

#include "by_hand.hpp"
#include "contestants.hpp"
#include "digest.hpp"
#include "meanings.hpp"
#include "mlir_drivers.hpp"

// The rules as MLIR's C++ patterns, one for each rule and root.
namespace fusile::bench::real {
namespace {

template <class Model>
using RealOp = MlirOp<"nn", Model>;

/// Reads properties and raw elements directly, and neither infers types nor merges locations.
class MlirAccess {
 public:
  using Node = mlir::Operation*;
  using Value = mlir::Value;

  MlirAccess(mlir::PatternRewriter& rewriter, Tally& tally) : b_(&rewriter), tally_(&tally) {}

  // What `ByHand` reads.

  static Node no_node() { return nullptr; }
  static Value no_value() { return {}; }
  template <class Op>
  static bool is(Node node) {
    return node->getName().getTypeID() == RealOp<Op>::resolveTypeID();
  }
  static std::size_t operand_count(Node node) { return node->getNumOperands(); }
  static Value operand(Node node, std::size_t index) {
    return node->getOperand(static_cast<unsigned>(index));
  }
  static Value result(Node node) { return node->getResult(0); }
  static Node maker(Value value) { return value.getDefiningOp(); }
  static bool has_uses(Value value, unsigned count) {
    return count == 1 ? value.hasOneUse() : llvm::hasNItems(value.getUses(), count);
  }
  static bool same_type(Value a, Value b) { return a.getType() == b.getType(); }
  static DType dtype(Value value) {
    const mlir::Type element = type_of(value).getElementType();
    if (mlir::isa<mlir::Float32Type>(element)) return DType::float32;
    if (mlir::isa<mlir::Float16Type>(element)) return DType::float16;
    return element.isSignlessInteger(64) ? DType::int64 : DType::none;
  }
  static llvm::ArrayRef<std::int64_t> shape(Value value) { return type_of(value).getShape(); }
  static bool is_constant(Value value) { return literal(value) != nullptr; }
  template <class T>
  static Elements<T> elements(Value value) {
    Node node = literal(value);
    return node == nullptr ? Elements<T>() : elements_in<T>(node);
  }
  template <class Op, FixedString Name>
  static std::int64_t integer(Node node) {
    return stored<mlir::IntegerAttr, Op, Name>(node).getInt();
  }
  template <class Op, FixedString Name>
  static double real(Node node) {
    return stored<mlir::FloatAttr, Op, Name>(node).getValueAsDouble();
  }
  template <class Op, FixedString Name>
  static llvm::StringRef text(Node node) {
    return stored<mlir::StringAttr, Op, Name>(node).getValue();
  }
  template <class Op, FixedString Name>
  static std::span<const std::int64_t> integers(Node node) {
    const auto list = stored<mlir::DenseI64ArrayAttr, Op, Name>(node).asArrayRef();
    return {list.data(), list.size()};
  }

  // What it builds with.

  [[gnu::noinline]] bool fuse(Fusion rule, Node root, const auto& build) {
    tally_->found = static_cast<std::size_t>(rule) + 1;
    if (!tally_->rewrites) return true;
    ++tally_->applied[tally_->found - 1];
    root_ = root;
    b_->replaceOp(root, build());
    return true;
  }

  template <class Op>
  [[gnu::noinline]] Value add(Value typed_like, Node model, std::initializer_list<Value> operands,
                              const auto&... settings) {
    typename RealOp<Op>::Stored given{};
    if constexpr (!schema_of<Op>.attributes.empty()) {
      if (model != nullptr) given = RealOp<Op>(model).getProperties();
    }
    ((given[place<Op, std::remove_cvref_t<decltype(settings)>>] = to_attribute(settings.value)),
     ...);
    return result(b_->create<RealOp<Op>>(root_->getLoc(), typed_like.getType(),
                                         mlir::ValueRange(llvm::ArrayRef(operands)), given));
  }
  Value constant(const Extents& extents, llvm::ArrayRef<float> values) {
    const auto type =
        mlir::RankedTensorType::get({extents.data(), extents.size()}, b_->getF32Type());
    return constant(type, mlir::DenseElementsAttr::get(type, values));
  }
  Value filled(const Extents& extents, float value) { return constant(extents, value); }
  Value shape_constant(Value value) {
    const auto type = mlir::RankedTensorType::get({std::ssize(shape(value))}, b_->getI64Type());
    return constant(type, mlir::DenseElementsAttr::get(type, shape(value)));
  }
  Value flattened(Value value) {
    const mlir::RankedTensorType from = type_of(value);
    const auto type = mlir::RankedTensorType::get({from.getNumElements()}, from.getElementType());
    return constant(type,
                    stored<mlir::DenseElementsAttr, Literal, "value">(maker(value)).reshape(type));
  }

 private:
  template <class Op, class Named>
  static constexpr std::size_t place = attribute_place(schema_of<Op>, Named::name);

  static mlir::RankedTensorType type_of(Value value) {
    return mlir::cast<mlir::RankedTensorType>(value.getType());
  }
  static Node literal(Value value) {
    Node node = maker(value);
    return node != nullptr && is<Literal>(node) ? node : nullptr;
  }
  template <class T>
  [[gnu::noinline]] static Elements<T> elements_in(Node node) {
    if (dtype(result(node)) != element_dtype<T>) return {};
    const auto raw = stored<mlir::DenseElementsAttr, Literal, "value">(node).getRawData();
    std::size_t size = 1;
    for (const std::int64_t extent : shape(result(node))) size *= extent;
    return {reinterpret_cast<const T*>(raw.data()), size, raw.size() == sizeof(T) ? 0U : 1U};
  }
  template <class Kind, class Op, FixedString Name>
  static Kind stored(Node node) {
    return mlir::cast<Kind>(RealOp<Op>(node).getProperties()[place<Op, Setting<Name, int>>]);
  }

  mlir::Attribute to_attribute(std::int64_t value) { return b_->getI64IntegerAttr(value); }
  mlir::Attribute to_attribute(double value) { return b_->getF64FloatAttr(value); }
  mlir::Attribute to_attribute(const char* value) { return b_->getStringAttr(value); }
  mlir::Attribute to_attribute(const Extents& value) {
    return b_->getDenseI64ArrayAttr({value.data(), value.size()});
  }
  Value constant(mlir::Type type, mlir::Attribute value) {
    return result(
        b_->create<RealOp<Literal>>(root_->getLoc(), type, mlir::ValueRange(), std::array{value}));
  }

  mlir::PatternRewriter* b_;
  Tally* tally_;
  Node root_ = nullptr;
};

using MlirRules = ByHand<MlirAccess>;

template <bool (MlirRules::*Apply)(mlir::Operation*)>
class RealPattern final : public mlir::RewritePattern {
 public:
  RealPattern(llvm::StringRef root, unsigned worth, Tally& tally)
      : RewritePattern(root, worth, &mlir_context()), tally_(&tally) {}

  [[gnu::flatten]] mlir::LogicalResult matchAndRewrite(
      mlir::Operation* root, mlir::PatternRewriter& rewriter) const override {
    MlirAccess access(rewriter, *tally_);
    return mlir::success((MlirRules(access).*Apply)(root));
  }

 private:
  Tally* tally_;
};

/// Each pattern is worth less than those before it.
struct PatternAdder {
  Tally* tally;
  mlir::RewritePatternSet patterns{&mlir_context()};
  unsigned worth = 100;

  template <auto Apply, class... Roots>
  void add() {
    --worth;
    for (const llvm::StringRef root : {RealOp<Roots>::getOperationName()...}) {
      patterns.add(
          std::unique_ptr<mlir::RewritePattern>(new RealPattern<Apply>(root, worth, *tally)));
    }
  }
};

mlir::RewritePatternSet real_patterns(Tally& tally) {
  PatternAdder all{&tally};
  all.add<&MlirRules::identity, op::Reshape, op::Cast>();
  all.add<&MlirRules::unit_factor, op::Mul, op::Div>();
  all.add<&MlirRules::cast_round_trip, op::Cast>();
  all.add<&MlirRules::merge_reshapes, op::Reshape>();
  all.add<&MlirRules::merge_transposes, op::Transpose>();
  all.add<&MlirRules::gelu_erf, op::Mul, op::Div>();
  all.add<&MlirRules::gelu_tanh, op::Mul, op::Div>();
  all.add<&MlirRules::silu, op::Mul>();
  all.add<&MlirRules::hard_swish, op::Mul, op::Div>();
  all.add<&MlirRules::swiglu, op::Mul>();
  all.add<&MlirRules::merge_clips, op::Clip>();
  all.add<&MlirRules::layer_norm, op::Div>();
  all.add<&MlirRules::rms_norm, op::Mul, op::Div>();
  all.add<&MlirRules::norm_scale, op::Mul>();
  all.add<&MlirRules::norm_bias, op::Add>();
  all.add<&MlirRules::softmax, op::Div>();
  all.add<&MlirRules::matmul_bias, op::Add>();
  all.add<&MlirRules::conv_bias, op::Add>();
  all.add<&MlirRules::conv_batchnorm, op::BatchNormalization>();
  all.add<&MlirRules::pad_conv, op::Conv>();
  return std::move(all.patterns);
}

MlirGraph real_mlir_graph(const Graph& graph) {
#define FUSILE_REAL_MODEL(NAME) , op::NAME
  using Dialect = MlirDialect<"nn" FUSILE_REAL_OPERATORS(FUSILE_REAL_MODEL)>;
#undef FUSILE_REAL_MODEL
  return {graph, *mlir_context().getOrLoadDialect<Dialect>(), MlirGraph::Constants::own};
}

}  // namespace

const MlirGraph& shared_mlir_graph(const Graph& graph) {
  static const MlirGraph shared = real_mlir_graph(graph);
  return shared;
}

void add_mlir(const Graph& graph, const Expected& expected) {
  const MlirGraph& ir = shared_mlir_graph(graph);
  const auto contestant = std::make_shared<MlirPatterns>();
  contestant->patterns = real_patterns(contestant->tally);
  add_mlir_matching("match/mlir/real", contestant, ir, expected.matches);
  add_mlir_rewriting(
      "real", contestant, [&graph] { return real_mlir_graph(graph); }, expected.applied,
      [&](const MlirGraph& made) { return digest_of(adapter_of(made)) == expected.digest; });
}

}  // namespace fusile::bench::real
