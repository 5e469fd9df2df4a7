#pragma once

#include <string_view>

#include "elements.hpp"
#include "product_plan.hpp"

namespace fusile::cuda::detail {

/// The arithmetic of any product or convolution: which factors meet, and what becomes of their sum.
class Product {
 public:
  enum class Side : std::uint8_t { left, right };

  /// Where one factor of a term lies.
  struct Factor {
    std::size_t buffer = 0;
    Index index;
    Value inside;  ///< Empty if it is never padding.
  };

  Product(Elements& elements, const Operation& operation);

  [[nodiscard]] static bool accepts(const OpInfo& op, const Signature& node);

  [[nodiscard]] const ProductShape& shape() const { return shape_; }
  [[nodiscard]] std::string_view sum_type() const;
  [[nodiscard]] std::size_t buffer(Side side) const { return operation_.input(operand(side)); }

  /// The position in the result of a row and column of one of the shape's batches.
  [[nodiscard]] Index result_index(const Value& batch, const Value& row, const Value& column) const;
  [[nodiscard]] Factor factor(Side side, const Index& result, const Index& taps,
                              const Value& depth) const;
  /// Less its zero point, and 0 where it is padding.
  [[nodiscard]] Value value(Side side, const Factor& factor, const Index& result) const;
  /// With the bias, and any scaling or requantisation.
  [[nodiscard]] Value finish(const Value& sum, const Index& result) const;
  /// All of that, in one thread or team.
  [[nodiscard]] Value result(const Index& index) const;
  /// The results for `count` rows from `index` down, with each input loaded once for all of them.
  /// @pre the shape `is_depthwise`
  [[nodiscard]] Index column(const Index& index, std::int64_t count) const;

 private:
  struct Operands;

  [[nodiscard]] static const Operands* operands_of(const OpInfo& op);
  [[nodiscard]] std::size_t operand(Side side) const;
  [[nodiscard]] Value channel(const Index& result, const Value& depth) const;
  [[nodiscard]] Factor transposed_factor(Side side, const Index& result, const Index& taps,
                                         const Value& depth) const;

  Elements& elements_;
  const Operation& operation_;
  const Operands& at_;
  const Extents& made_;
  ProductShape shape_;
};

}  // namespace fusile::cuda::detail
