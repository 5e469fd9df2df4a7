#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/tensor.hpp"
#include "fusile/testing/detail/values.hpp"

namespace fusile::detail::checking {

/// An element type in SMT-LIB: a real, an IEEE float, or else a bit vector, of one bit for a
/// boolean.
class SmtSort {
 public:
  SmtSort(DType dtype, bool over_reals)
      : dtype_(dtype),
        real_(over_reals && is_float(dtype)),
        bits_(dtype == DType::boolean ? 1 : 8 * size_of(dtype)) {}

  [[nodiscard]] std::string name() const {
    return is_ieee() ? join_text("(_ FloatingPoint ", widths(), ')') : stored();
  }

  /// A variable is declared with this sort and read by `loaded`, so that a model gives its bits.
  [[nodiscard]] std::string stored() const {
    return real_ ? "Real" : join_text("(_ BitVec ", bits_, ')');
  }
  [[nodiscard]] std::string loaded(const std::string& term) const {
    return is_ieee() ? join_text("((_ to_fp ", widths(), ") ", term, ')') : term;
  }

  /// What `$add` and its like stand for in a formula.
  [[nodiscard]] std::map<std::string, std::string> words() const {
    const auto by_sort = [&](const char* real, const char* ieee, const char* with_sign,
                             const char* without) -> std::string {
      return real_ ? real : is_ieee() ? ieee : is_signed_integer(dtype_) ? with_sign : without;
    };
    return {{"add", by_sort("+", "fp.add RNE", "bvadd", "bvadd")},
            {"sub", by_sort("-", "fp.sub RNE", "bvsub", "bvsub")},
            {"mul", by_sort("*", "fp.mul RNE", "bvmul", "bvmul")},
            {"div", by_sort("/", "fp.div RNE", "bvsdiv", "bvudiv")},
            {"neg", by_sort("-", "fp.neg", "bvneg", "bvneg")},
            {"lt", by_sort("<", "fp.lt", "bvslt", "bvult")},
            {"le", by_sort("<=", "fp.leq", "bvsle", "bvule")},
            {"eq", by_sort("=", "fp.eq", "=", "=")},
            {"zero", *number(0)},
            {"one", *number(1)}};
  }

  /// Nothing unless the sort holds exactly this number.
  [[nodiscard]] std::optional<std::string> number(double value) const {
    if (real_) return std::isfinite(value) ? std::optional(decimal(value)) : std::nullopt;
    const Tensor held(dtype_, {}, std::vector{value});
    return held.values<double>()[0] == value ? element(held) : std::nullopt;
  }

  /// The highest finite number, or for a negative `direction` the lowest.
  [[nodiscard]] std::string extreme(double direction) const {
    const double far = is_float(dtype_) ? largest_finite(dtype_) : HUGE_VAL;
    return *element(Tensor(dtype_, {}, std::vector{direction * far}));
  }

  /// The first element; nothing for an infinity or a NaN among the reals.
  [[nodiscard]] std::optional<std::string> element(const Tensor& tensor) const {
    if (real_) {
      const double value = tensor.values<double>()[0];
      return std::isfinite(value) ? std::optional(decimal(value)) : std::nullopt;
    }
    std::uint64_t bits = 0;
    std::memcpy(&bits, tensor.bytes().data(), size_of(dtype_));
    return loaded(join_text("(_ bv", bits, ' ', bits_, ')'));
  }

  /// `term` as `fusile::convert` makes it of the sort `to`; nothing if that is not spelt here.
  [[nodiscard]] std::optional<std::string> converted(const std::string& term,
                                                     const SmtSort& to) const {
    if (to.dtype_ == DType::boolean) {
      return join_text("(ite (", words()["eq"], ' ', term, ' ', *number(0), ") #b0 #b1)");
    }
    if (real_ || to.real_) return std::nullopt;
    const bool has_sign = is_signed_integer(dtype_);
    if (to.is_ieee()) {
      // By way of a double, these round twice.
      if (!is_ieee() && bits_ == 64 && to.bits_ == 16) return std::nullopt;
      return join_text(is_ieee() || has_sign ? "((_ to_fp " : "((_ to_fp_unsigned ", to.widths(),
                       ") RNE ", term, ')');
    }
    if (is_ieee()) return to.saturated(join_text("((_ to_fp 11 53) RNE ", term, ')'));
    if (to.bits_ <= bits_) return join_text("((_ extract ", to.bits_ - 1, " 0) ", term, ')');
    return join_text(has_sign ? "((_ sign_extend " : "((_ zero_extend ", to.bits_ - bits_, ") ",
                     term, ')');
  }

  /// Filled with a stored value as a solver prints it: `#x3f80`, `#b1` or `(- (/ 1.0 3.0))`.
  [[nodiscard]] Tensor filled(const Extents& extents, const std::string& text) const {
    Tensor one(dtype_, {});
    if (const std::size_t at = text.find('#'); at != std::string::npos && at + 2 < text.size()) {
      const std::uint64_t bits =
          std::strtoull(&text[at + 2], nullptr, text[at + 1] == 'x' ? 16 : 2);
      std::memcpy(one.mutable_view().data, &bits, size_of(dtype_));
    } else {
      std::array<double, 2> fraction{0, 1};
      const char* next = text.data();
      for (double& part : fraction) {
        next += std::strcspn(next, "0123456789");
        next = std::from_chars(next, text.data() + text.size(), part).ptr;
      }
      const double sign = text.find('-') == std::string::npos ? 1 : -1;
      one = Tensor(dtype_, {}, std::vector{sign * fraction[0] / fraction[1]});
    }
    return Tensor(one.view().broadcast_to(extents));
  }

  [[nodiscard]] bool is_real() const { return real_; }
  [[nodiscard]] bool is_ieee() const { return !real_ && is_float(dtype_); }

 private:
  [[nodiscard]] std::string widths() const {
    return join_text(format_of(dtype_).exponent_bits, ' ', format_of(dtype_).digits);
  }

  /// With every digit, as a double has finitely many.
  static std::string decimal(double value) {
    std::string text(1400, '0');
    const auto end = std::to_chars(text.data(), text.data() + text.size(), std::abs(value),
                                   std::chars_format::fixed, 1074);
    text.resize(end.ptr - text.data());
    text.resize(text.find_last_not_of('0') + 2, '0');
    return value < 0 ? "(- " + text + ")" : text;
  }

  /// A double as this sort of integer.
  [[nodiscard]] std::string saturated(const std::string& wide) const {
    const auto beyond = [&](std::string_view comparison, double direction) {
      const Tensor limit(dtype_, {}, std::vector{direction * HUGE_VAL});
      const auto bound = SmtSort(DType::float64, false).number(limit.values<double>()[0]);
      return join_text("(ite (", comparison, ' ', wide, ' ', *bound, ") ", extreme(direction), ' ');
    };
    return join_text("(ite (fp.isNaN ", wide, ") ", *number(0), ' ', beyond("fp.geq", 1),
                     beyond("fp.leq", -1),
                     is_signed_integer(dtype_) ? "((_ fp.to_sbv " : "((_ fp.to_ubv ", bits_,
                     ") RTZ ", wide, "))))");
  }

  DType dtype_;
  bool real_;
  std::int64_t bits_;
};

}  // namespace fusile::detail::checking
