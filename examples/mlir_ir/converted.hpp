#pragma once

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Operation.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <utility>

#include "fusile/graph/constant.hpp"
#include "mlir_ir/conversions.hpp"

namespace fusile_mlir {

/// Converts types, constants and attributes when they are first asked for, and keeps them. MLIR
/// interns all three, so an address stands for each.
class Converted {
 public:
  Converted() = default;
  // What it has found lies in its own lists, so a copy starts afresh.
  Converted(const Converted& /*other*/) {}
  Converted& operator=(Converted other) {
    std::swap(kept_, other.kept_);
    return *this;
  }
  ~Converted() = default;

  const fusile::TensorType& type(mlir::Type given) {
    const fusile::TensorType* known = kept_.type_of.lookup(given);
    return known != nullptr ? *known : add_type(given);
  }

  /// @pre `node` is the constant operation
  const fusile::Constant& constant(mlir::Operation* node) {
    const mlir::Attribute given = node->getAttr("value");
    const fusile::Constant* known = kept_.constant_of.lookup(given);
    return known != nullptr ? *known : add_constant(given, node->getResult(0).getType());
  }

  const fusile::Attributes& attributes(mlir::Operation* node, const fusile::OpSchema* schema) {
    static const fusile::Attributes none;
    if (schema == nullptr || schema->attributes.empty()) return none;
    const Footprint footprint(node);
    Recent& recent = kept_.recent[footprint.hash % kept_.recent.size()];
    if (recent.attributes != nullptr && recent.footprint.words == footprint.words) {
      return *recent.attributes;
    }
    return look_up(node, *schema, footprint, recent);
  }

 private:
  /// An operation's name, dictionary and properties, as they lie in memory. Making one dictionary
  /// of them all, as `getAttrDictionary` does, takes far longer than a match.
  struct Footprint {
    std::array<const void*, 12> words{};
    std::uint64_t hash = 0;
    bool whole = false;

    Footprint() = default;
    explicit Footprint(mlir::Operation* node)
        : words{node->getName().getAsOpaquePointer(),
                node->getRawDictionaryAttrs().getAsOpaquePointer()} {
      const std::size_t count = 2 + (node->getPropertiesStorageSize() / sizeof(void*));
      whole = count <= words.size();
      const auto* stored = node->getPropertiesStorage().as<const std::byte*>();
      for (std::size_t at = 0; whole && at < count; ++at) {
        if (at >= 2)
          std::memcpy(static_cast<void*>(&words[at]), stored + ((at - 2) * sizeof(void*)),
                      sizeof(void*));
        hash = (hash + reinterpret_cast<std::uintptr_t>(words[at])) * 0x9e3779b97f4a7c15U;
      }
      hash >>= 32U;
    }

    /// False for a property that is no plain attribute, and so may change behind the same bytes.
    [[nodiscard]] bool shows(mlir::Attribute attribute) const {
      return std::find(words.begin(), words.end(), attribute.getAsOpaquePointer()) != words.end();
    }
  };

  struct Recent {
    Footprint footprint;
    const fusile::Attributes* attributes = nullptr;
  };

  [[gnu::noinline]] const fusile::TensorType& add_type(mlir::Type given) {
    return *(kept_.type_of[given] = &kept_.types.emplace_back(from_mlir(given)));
  }

  [[gnu::noinline]] const fusile::Constant& add_constant(mlir::Attribute given,
                                                         mlir::Type result_type) {
    const fusile::TensorType& known = type(result_type);
    const auto elements = mlir::dyn_cast_or_null<mlir::DenseElementsAttr>(given);
    if (!elements || known.dtype == fusile::DType::none || elements.getType() != result_type) {
      throw fusile::Error(fusile::ErrorKind::unsupported,
                          "a constant is not a dense tensor of its result's type");
    }
    const fusile::Extents extents = to_extents(known.shape);
    if (fusile::element_count(extents) <= fusile::Constant::small_size) {
      kept_.constants.emplace_back(from_mlir(elements, known));
    } else {
      kept_.constants.push_back(fusile::Constant::lazy(
          known.dtype, extents, [elements, own = known] { return from_mlir(elements, own); }));
    }
    return *(kept_.constant_of[given] = &kept_.constants.back());
  }

  [[gnu::noinline]] const fusile::Attributes& look_up(mlir::Operation* node,
                                                      const fusile::OpSchema& schema,
                                                      const Footprint& footprint, Recent& recent) {
    const mlir::DictionaryAttr given = node->getAttrDictionary();
    const fusile::Attributes*& known = kept_.attributes_of[{&schema, given}];
    if (known == nullptr) {
      fusile::Attributes converted;
      for (const fusile::AttributeSpec& spec : schema.attributes) {
        if (auto value = from_mlir(given.get(spec.name), spec)) converted.set(spec.name, *value);
      }
      known = &kept_.attributes.emplace_back(std::move(converted));
    }
    const auto is_shown = [&](const fusile::AttributeSpec& spec) {
      const mlir::Attribute value = given.get(spec.name);
      return !value || footprint.shows(value) || node->getDiscardableAttr(spec.name) == value;
    };
    if (footprint.whole &&
        std::all_of(schema.attributes.begin(), schema.attributes.end(), is_shown)) {
      recent = {footprint, known};
    }
    return *known;
  }

  struct Kept {
    std::deque<fusile::TensorType> types;
    std::deque<fusile::Constant> constants;
    std::deque<fusile::Attributes> attributes;
    llvm::DenseMap<mlir::Type, const fusile::TensorType*> type_of;
    llvm::DenseMap<mlir::Attribute, const fusile::Constant*> constant_of;
    llvm::DenseMap<std::pair<const fusile::OpSchema*, mlir::Attribute>, const fusile::Attributes*>
        attributes_of;
    std::vector<Recent> recent = std::vector<Recent>(256);
  };

  Kept kept_;
};

}  // namespace fusile_mlir
