#include <string>
#include <unordered_map>
#include <utility>

#include "fusile/graph/builder.hpp"
#include "lower.hpp"
#include "messages.hpp"

namespace fusile::detail {
namespace {

/// Builds each expression once, as an int64 vector of one element.
class DimArithmetic {
 public:
  DimArithmetic(Graph& graph, int opset) : graph_(graph), builder_(graph), opset_(opset) {
    for (const ValueId input : graph.inputs()) note_symbols(input);
    for (const NodeId node : graph.sorted_nodes()) {
      for (std::size_t index = 0; index < graph.result_count(node); ++index) {
        note_symbols(graph.result(node, index));
      }
    }
  }

  ValueId tensor(const TensorType& type, const Dims& dims) {
    ValueId& known = tensors_.try_emplace(join_text(type, dims), ValueId::none).first->second;
    if (known != ValueId::none) return known;
    std::vector<ValueId> parts;
    for (std::size_t next = 0; next < dims.size();) {
      Shape numbers;
      while (next < dims.size() && dims[next].is_static()) numbers.push_back(dims[next++]);
      parts.push_back(numbers.empty() ? value(dims[next++]) : builder_.integers(numbers));
    }
    known = parts.size() == 1 ? parts.front() : add("Concat", parts, {{"axis", 0}});
    if (type.rank() != 1) known = add("Reshape", {known, builder_.integers(type.shape)});
    return known = cast(known, type.dtype);
  }

 private:
  void note_symbols(ValueId tensor) {
    const Shape& shape = graph_.type(tensor).shape;
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (const auto symbol = shape[axis].symbol_name()) {
        sources_.try_emplace(std::string(*symbol), tensor, axis);
      }
    }
  }

  ValueId add(std::string_view op, const std::vector<ValueId>& operands,
              Attributes attributes = {}) {
    return add_builtin(builder_, op, operands, std::move(attributes));
  }

  ValueId cast(ValueId value, DType dtype) {
    if (graph_.type(value).dtype == dtype) return value;
    return add("Cast", {value}, {{"to", onnx_code(dtype)}});
  }

  ValueId value(const Dim& dim) {
    if (const auto found = values_.find(to_string(dim)); found != values_.end()) {
      return found->second;
    }
    if (dim.is_unknown()) fail(ErrorKind::unsupported, "a list of dimensions has an unknown one");
    ValueId sum = ValueId::none;
    const auto include = [&](std::string_view op, ValueId& total, ValueId part) {
      total = total == ValueId::none ? part : add(op, {total, part});
    };
    for (const DimTerm& term : DimAlgebra::terms(dim)) {
      ValueId product = ValueId::none;
      for (const auto& factor : term.factors) include("Mul", product, value(*factor));
      if (term.coefficient != 1 || term.factors.empty()) {
        include("Mul", product, builder_.integers({term.coefficient}));
      }
      include("Add", sum, product);
    }
    return values_[to_string(dim)] = sum;
  }

  ValueId value(const DimAtom& atom) {
    if (const auto found = values_.find(atom.text); found != values_.end()) return found->second;
    return values_[atom.text] =
               atom.kind == DimAtom::Kind::symbol ? measure(atom.name) : apply(atom);
  }

  ValueId measure(const std::string& symbol) {
    const auto found = sources_.find(symbol);
    if (found == sources_.end()) {
      fail(ErrorKind::unsupported, "no tensor has the dimension ", printable(symbol));
    }
    const auto [tensor, axis] = found->second;
    return add("Gather", {add("Shape", {tensor}), builder_.integers({axis})});
  }

  ValueId apply(const DimAtom& atom) {
    const ValueId left = value(atom.left);
    const ValueId right = value(atom.right);
    if (atom.kind == DimAtom::Kind::broadcast) {
      return add("Where", {add("Equal", {left, builder_.integers({1})}), right, left});
    }
    if (atom.kind == DimAtom::Kind::floor_div) {
      // Div rounds towards zero, and Mod takes the divisor's sign.
      const bool positive = is_never_negative(atom.left) && is_never_negative(atom.right);
      return add("Div", {positive ? left : add("Sub", {left, add("Mod", {left, right})}), right});
    }
    // Min and Max took only floats before opset 12.
    const DType dtype = opset_ < 12 ? DType::float64 : DType::int64;
    const std::string_view op = atom.kind == DimAtom::Kind::min ? "Min" : "Max";
    return cast(add(op, {cast(left, dtype), cast(right, dtype)}), DType::int64);
  }

  Graph& graph_;
  NodeBuilder builder_;
  int opset_;
  std::unordered_map<std::string, std::pair<ValueId, std::int64_t>> sources_;
  std::unordered_map<std::string, ValueId> values_;
  std::unordered_map<std::string, ValueId> tensors_;
};

}  // namespace

void compute_dims_from_shapes(Graph& graph, int opset) {
  DimArithmetic arithmetic(graph, opset);
  const std::size_t limit = graph.value_limit();
  for (std::size_t id = 0; id < limit; ++id) {
    const auto value = static_cast<ValueId>(id);
    if (graph.dims(value) == nullptr || graph.use_count(value) == 0) continue;
    graph.replace_all_uses(value, arithmetic.tensor(graph.type(value), *graph.dims(value)));
  }
}

}  // namespace fusile::detail
