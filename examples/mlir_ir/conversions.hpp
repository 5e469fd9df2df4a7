#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>

#include <cstring>
#include <optional>
#include <vector>

#include "fusile/graph/attributes.hpp"

// Types, constants and attributes, between MLIR and fusile.
namespace fusile_mlir {

inline mlir::Type to_mlir(mlir::Builder builder, fusile::DType dtype) {
  using enum fusile::DType;
  if (dtype == float32) return builder.getF32Type();
  if (dtype == float64) return builder.getF64Type();
  if (dtype == float16) return builder.getF16Type();
  if (dtype == bfloat16) return builder.getBF16Type();
  if (dtype == boolean) return builder.getI1Type();
  const auto width = static_cast<unsigned>(8 * size_of(dtype));
  return is_signed_integer(dtype) ? builder.getIntegerType(width)
                                  : builder.getIntegerType(width, /*isSigned=*/false);
}

inline mlir::RankedTensorType to_mlir(mlir::Builder builder, const fusile::TensorType& type) {
  llvm::SmallVector<std::int64_t> shape;
  for (const fusile::Dim& dim : type.shape) {
    shape.push_back(dim.is_static() ? dim.value() : mlir::ShapedType::kDynamic);
  }
  return mlir::RankedTensorType::get(shape, to_mlir(builder, type.dtype));
}

/// Any type but a ranked tensor of known elements becomes `DType::none`.
inline fusile::TensorType from_mlir(mlir::Type type) {
  fusile::TensorType result;
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor) return result;
  for (int code = 1; code <= static_cast<int>(fusile::DType::boolean); ++code) {
    const auto dtype = static_cast<fusile::DType>(code);
    if (to_mlir(mlir::Builder(type.getContext()), dtype) == tensor.getElementType())
      result.dtype = dtype;
  }
  for (const std::int64_t extent : tensor.getShape()) {
    result.shape.push_back(mlir::ShapedType::isDynamic(extent) ? fusile::Dim::unknown() : extent);
  }
  return result;
}

/// `type` is that of `elements`. The tensor may refer to the memory of their context.
inline fusile::Tensor from_mlir(mlir::DenseElementsAttr elements, const fusile::TensorType& type) {
  const fusile::Extents extents = to_extents(type.shape);
  if (type.dtype == fusile::DType::boolean) {
    const auto bits = elements.getValues<bool>();
    return {type.dtype, extents, std::vector<std::uint8_t>(bits.begin(), bits.end())};
  }
  const auto* bytes = reinterpret_cast<const std::byte*>(elements.getRawData().data());
  if (elements.isSplat() && fusile::element_count(extents) != 1) {
    return fusile::Tensor(
        fusile::TensorView{bytes, type.dtype, extents, fusile::Extents(extents.size(), 0)});
  }
  return fusile::Tensor::borrow(type.dtype, extents, {std::shared_ptr<void>(), bytes});
}

inline mlir::DenseElementsAttr to_mlir(mlir::Builder builder, const fusile::Tensor& tensor) {
  const mlir::RankedTensorType type = to_mlir(builder, tensor.type());
  if (tensor.dtype() == fusile::DType::boolean) {
    const std::vector<std::uint8_t> bits = tensor.values<std::uint8_t>();
    return mlir::DenseElementsAttr::get(type, llvm::SmallVector<bool>(bits.begin(), bits.end()));
  }
  return mlir::DenseElementsAttr::getFromRawBuffer(
      type, {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
}

/// The attribute if it is given, and else its default. Throws if it is of another kind.
inline std::optional<fusile::Attribute> from_mlir(mlir::Attribute given,
                                                  const fusile::AttributeSpec& spec) {
  using enum fusile::AttributeKind;
  if (!given) {
    if (!spec.has_default) return std::nullopt;
    if (spec.kind == text) return std::string(spec.default_text);
    return spec.kind == real ? fusile::Attribute(spec.default_real) : spec.default_integer;
  }
  if (const auto number = mlir::dyn_cast<mlir::IntegerAttr>(given);
      number && spec.kind == integer) {
    const llvm::APInt value = number.getValue();
    return value.getBitWidth() == 1 ? std::int64_t{value.isOne()} : value.getSExtValue();
  }
  if (const auto number = mlir::dyn_cast<mlir::FloatAttr>(given); number && spec.kind == real) {
    return number.getValueAsDouble();
  }
  if (const auto word = mlir::dyn_cast<mlir::StringAttr>(given); word && spec.kind == text) {
    return word.str();
  }
  if (const auto list = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(given);
      list && spec.kind == integers) {
    return fusile::Extents(list.asArrayRef().begin(), list.asArrayRef().end());
  }
  throw fusile::Error(fusile::ErrorKind::unsupported,
                      "attribute " + std::string(spec.name) + " is not of its schema's kind");
}

inline mlir::Attribute to_mlir(mlir::Builder builder, const fusile::Attribute& attribute) {
  const fusile::Attribute::Value& value = attribute.value();
  if (const auto* number = std::get_if<std::int64_t>(&value))
    return builder.getI64IntegerAttr(*number);
  if (const auto* number = std::get_if<double>(&value)) return builder.getF64FloatAttr(*number);
  if (const auto* word = std::get_if<std::string>(&value)) return builder.getStringAttr(*word);
  if (const auto* list = std::get_if<fusile::Extents>(&value)) {
    return builder.getDenseI64ArrayAttr({list->data(), list->size()});
  }
  throw fusile::Error(fusile::ErrorKind::unsupported,
                      "the adapter cannot write " + std::string(to_string(attribute.kind())));
}

}  // namespace fusile_mlir
