#include "fusile/ops/detail/checks.hpp"

#include <algorithm>

#include "fusile/graph/detail/fold_budget.hpp"
#include "fusile/ops/detail/elementwise.hpp"
#include "fusile/ops/detail/folding.hpp"
#include "fusile/ops/dtype_codes.hpp"

namespace fusile {

DType detail::dtype_of_code(std::int64_t code) {
  auto dtype = dtype_count - 1;
  while (dtype > 0 && onnx_code(static_cast<DType>(dtype)) != code) --dtype;
  return static_cast<DType>(dtype);
}

std::string detail::element_type_name(std::int64_t code) {
  switch (code) {
    case 8: return "string";
    case 14: return "complex64";
    case 15: return "complex128";
    case 27: return "float6e2m3";
    case 28: return "float6e3m2";
    default: break;
  }
  const DType dtype = dtype_of_code(code);
  return dtype == DType::none ? join_text("number ", code) : std::string(to_string(dtype));
}

DType dtype_from_onnx_code(std::int64_t code) {
  const DType dtype = detail::dtype_of_code(code);
  if (dtype != DType::none) return dtype;
  detail::kit::require(code > 0, {code, " is not an element type"});
  detail::fail(ErrorKind::unsupported, "element type ", detail::element_type_name(code),
               " is not supported");
}

}  // namespace fusile

namespace fusile::detail::kit {

void refuse(ErrorKind kind, Message message) {
  std::string text;
  for (const Phrase& phrase : message) phrase.append_to(text);
  throw Error(kind, printable(text));
}

void require_type(const Signature& node, std::size_t operand, Types allowed) {
  if (!node.has(operand)) return;
  const DType dtype = node.dtype(operand);
  const auto expect = [&](bool holds, const char* wanted) {
    require(holds, {"operand ", operand, " must hold ", wanted, ", not ", dtype});
  };
  switch (allowed) {
    case Types::floats: return expect(is_float(dtype), "floats");
    case Types::integers: return expect(is_integer(dtype), "integers");
    case Types::numbers: return expect(is_float(dtype) || is_integer(dtype), "numbers");
    case Types::boolean: return expect(dtype == DType::boolean, "bool");
    case Types::indices:
      return expect(dtype == DType::int32 || dtype == DType::int64, "int32 or int64");
    case Types::bytes: return expect(is_integer(dtype) && size_of(dtype) == 1, "int8 or uint8");
    case Types::any: return;
  }
}

void require_type(const Signature& node, std::size_t operand, DType dtype) {
  if (!node.has(operand)) return;
  require(node.dtype(operand) == dtype,
          {"operand ", operand, " must hold ", dtype, ", not ", node.dtype(operand)});
}

void require_rank(const Signature& node, std::size_t operand, std::size_t least, std::size_t most) {
  if (!node.has(operand)) return;
  const Shape& shape = node.shape(operand);
  const bool low = shape.size() < least;
  const char* bound = least == most ? "" : low ? "at least " : "at most ";
  require(!low && shape.size() <= most, {"operand ", operand, " must have rank ", bound,
                                         low ? least : most, ", not shape ", shape});
}

void require_shape(const Signature& node, std::size_t operand, const Shape& shape) {
  if (!node.has(operand)) return;
  const Shape& actual = node.shape(operand);
  require(std::equal(actual.begin(), actual.end(), shape.begin(), shape.end(), may_equal),
          {"operand ", operand, " must have shape ", shape, ", not ", actual});
}

void require_one_element(const Signature& node, std::size_t operand) {
  if (!node.has(operand)) return;
  require(may_equal(element_count(node.shape(operand)), 1),
          {"operand ", operand, " must have one element, not shape ", node.shape(operand)});
}

void require_broadcasts_to(const Signature& node, std::size_t operand, const Shape& shape) {
  if (!node.has(operand)) return;
  const Shape& actual = node.shape(operand);
  const auto fits = [](const Dim& from, const Dim& to) { return from == 1 || may_equal(from, to); };
  require(actual.size() <= shape.size() &&
              std::equal(actual.rbegin(), actual.rend(), shape.rbegin(), fits),
          {"operand ", operand, " of shape ", actual, " does not broadcast to ", shape});
}

DType common_type(const Signature& node, Types allowed, std::size_t first, std::size_t end) {
  require_type(node, first, allowed);
  for (std::size_t operand = first + 1; operand < std::min(end, node.operands.size()); ++operand) {
    require_type(node, operand, node.dtype(first));
  }
  return node.dtype(first);
}

std::size_t choice(const Attributes& attributes, std::string_view name,
                   std::initializer_list<std::string_view> choices) {
  const std::string& value = attributes.text(name);
  const auto* found = std::find(choices.begin(), choices.end(), value);
  require(found != choices.end(), {name, " must be one of ", choices, ", not ", value});
  return static_cast<std::size_t>(found - choices.begin());
}

std::int64_t positive_attribute(const Attributes& attributes, std::string_view name) {
  const std::int64_t value = attributes.integer(name);
  require(value > 0, {name, " must be positive, not ", value});
  return value;
}

bool may_equal(const Dim& a, const Dim& b) { return !a.is_static() || !b.is_static() || a == b; }

Dim unify(const Dim& a, const Dim& b, const char* what) {
  require(may_equal(a, b), {what, " must agree, but are ", a, " and ", b});
  return b.is_static() || (b.symbol_name() && !a.is_static() && !a.symbol_name()) ? b : a;
}

Dim divide_exactly(const Dim& dim, std::int64_t divisor, const char* what) {
  require(!dim.is_static() || dim.value() % divisor == 0,
          {what, " (", dim, ") must be a multiple of ", divisor});
  return floor_div(dim, Dim(divisor));
}

Shape unknown_shape(std::size_t rank) { return Shape(rank, Dim::unknown()); }

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(axis >= -count && axis < count, {"there is no axis ", axis, " at rank ", rank});
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Axes resolve_axes(const Integers& axes, std::size_t rank) {
  Axes resolved;
  for (const std::int64_t axis : axes) {
    const std::size_t next = resolve_axis(axis, rank);
    require(!contains(resolved, next), {"axes ", axes, " name one axis twice"});
    resolved.push_back(next);
  }
  return resolved;
}

std::size_t axis_of(const Attributes& attributes) {
  return static_cast<std::size_t>(attributes.integer("axis"));
}

void AlongAxis::normalize(const Signature& node, Attributes& attributes) {
  attributes.set("axis", resolve_axis(attributes.integer("axis"), node.type(0).rank()));
}

std::optional<Integers> known_integers(const Signature& node, std::size_t operand) {
  if (!node.has(operand)) return Integers();
  const std::optional<Dims> dims = node.dims(operand);
  if (!dims) return std::nullopt;
  Integers values;
  for (const Dim& dim : *dims) {
    if (!dim.is_static()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

std::optional<Reals> known_reals(const Signature& node, std::size_t operand) {
  const std::optional<Tensor> tensor = node.tensor(operand);
  return tensor ? std::optional(read<double>(tensor->view())) : std::nullopt;
}

std::optional<Axes> listed_axes(const Signature& node, std::size_t operand, std::size_t count) {
  const std::size_t rank = node.type(0).rank();
  require(count <= rank, {"shape ", node.shape(0), " does not have ", count, " axes"});
  if (!node.has(operand)) return axis_range(0, count);
  const std::optional<Integers> listed = known_integers(node, operand);
  return listed ? std::optional(resolve_axes(*listed, rank)) : std::nullopt;
}

CallFacts::CallFacts(const Call& call)
    : types_(call.inputs.size()),
      constants_(call.inputs.size()),
      facts_(call.inputs.size()),
      attributes_(&call.attributes) {
  for (std::size_t index = 0; index < facts_.size(); ++index) {
    if (!call.has(index)) continue;
    const InputTile& input = call.input(index);
    types_[index] = {input.dtype, to_shape(input.whole)};
    facts_[index].type = &types_[index];
    if (index > 0) facts_[index].constant = &constants_[index].emplace(Tensor(input));
  }
}

CallFacts::~CallFacts() = default;

std::size_t list_length(const Signature& node, std::size_t operand) {
  if (!node.has(operand)) return 0;
  require_type(node, operand, Types::indices);
  require_rank(node, operand, 0, 1);
  const Dim length = element_count(node.shape(operand));
  require_supported(
      length.is_static() && length.value() <= Constant::small_size,
      {"operand ", operand, " lists ", length, " axes; a rank must be small and fixed"});
  return static_cast<std::size_t>(length.value());
}

Shape listed_shape(const Signature& node, std::size_t operand) {
  const std::size_t length = list_length(node, operand);
  const std::optional<Dims> dims = node.dims(operand);
  return dims ? Shape(dims->begin(), dims->end()) : unknown_shape(length);
}

Access same_axes(std::size_t count) {
  Access access;
  for (std::size_t axis = 0; axis < count; ++axis) access.push_back(AxisAccess::same(axis));
  return access;
}

Access whole_axes(std::size_t count) { return Access(count, AxisAccess::whole()); }

IndexMap whole_operands(const Signature& node) {
  IndexMap map;
  for (const OperandFacts& facts : node.operands) {
    map.inputs.push_back(whole_axes(facts.type == nullptr ? 0 : facts.type->rank()));
  }
  return map;
}

IndexMap broadcast_operands(const Signature& node, Results results) {
  IndexMap map;
  for (const OperandFacts& facts : node.operands) {
    map.inputs.push_back(
        facts.type == nullptr ? Access() : broadcast_access(facts.type->shape, results[0].rank()));
  }
  map.other_outputs.resize(results.size() - 1, same_axes(results[0].rank()));
  return map;
}

IndexMap reduction_map(const Signature& node, const Axes& axes, bool keeps_axes) {
  IndexMap map = whole_operands(node);
  std::size_t folded = 0;
  for (std::size_t axis = 0; axis < node.type(0).rank(); ++axis) {
    map.inputs[0][axis] = contains(axes, axis)
                              ? AxisAccess::reduced(folded++)
                              : AxisAccess::same(keeps_axes ? axis : axis - folded);
  }
  return map;
}

Shape reduced_shape(const Shape& shape, const Axes& axes, bool keeps_axes) {
  Shape reduced;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!contains(axes, axis)) {
      reduced.push_back(shape[axis]);
    } else if (keeps_axes) {
      reduced.emplace_back(1);
    }
  }
  return reduced;
}

double size_for_work(const Shape& shape) { return padded_size(shape); }

Axes axis_range(std::size_t first, std::size_t end) {
  Axes axes;
  for (std::size_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

bool contains(const Axes& axes, std::size_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

std::int64_t count_between(const Extents& extents, std::size_t first, std::size_t end) {
  std::int64_t count = 1;
  for (; first < std::min(end, extents.size()); ++first) count = checked_mul(count, extents[first]);
  return count;
}

Dim count_between(const Shape& shape, std::size_t first, std::size_t end) {
  Dim count = 1;
  for (; first < std::min(end, shape.size()); ++first) count = count * shape[first];
  return count;
}

Shape broadcast_shape(const Signature& node) {
  Shape shape = node.shape(0);
  for (const OperandFacts& facts : node.operands.subspan(1)) {
    if (facts.type != nullptr) shape = broadcast(shape, facts.type->shape);
  }
  return shape;
}

std::optional<Dims> fold_elements(const Signature& node,
                                  std::optional<Dim> (*fold)(std::span<const Dim>)) {
  std::vector<Dims> operands;
  for (std::size_t index = 0; index < node.operands.size(); ++index) {
    // Symbols never get into narrower types, whose arithmetic would wrap.
    const DType dtype = node.dtype(index);
    const bool suits = dtype == DType::int64 || dtype == DType::int32 || dtype == DType::boolean;
    std::optional<Dims> dims = node.dims(index);
    if (!suits || !dims || node.type(index).rank() > 1) return std::nullopt;
    operands.push_back(std::move(*dims));
  }
  Dims results(element_count(broadcast_shape(node)).value());
  for (std::size_t i = 0; i < results.size(); ++i) {
    Dims elements;
    for (const Dims& dims : operands) elements.push_back(dims[i % dims.size()]);
    try {
      const std::optional<Dim> folded = fold(elements);
      if (!folded) return std::nullopt;
      results[i] = *folded;
    } catch (const Error&) {
      return std::nullopt;  // Overflow and division by zero are defined for tensors only.
    }
  }
  return results;
}

}  // namespace fusile::detail::kit
