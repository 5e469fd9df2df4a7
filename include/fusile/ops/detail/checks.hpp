#pragma once

#include <initializer_list>
#include <string>

#include "fusile/ops/detail/base.hpp"

// What shape rules check, and how they say what is wrong.
namespace fusile::detail::kit {

/// A piece of a message, put into words only if the message is needed.
class Phrase {
 public:
  Phrase(const char* text)
      : part_(text),
        append_([](std::string& to, const void* part) { to += static_cast<const char*>(part); }) {}
  template <class T>
    requires(!std::is_array_v<T>)
  Phrase(const T& value)
      : part_(&value), append_([](std::string& to, const void* part) {
          append_text(to, *static_cast<const T*>(part));
        }) {}

  void append_to(std::string& text) const { append_(text, part_); }

 private:
  const void* part_;
  void (*append_)(std::string&, const void*);
};

using Message = std::initializer_list<Phrase>;

[[noreturn]] void refuse(ErrorKind kind, Message message);

/// The node breaks its operator's rules unless `holds`.
inline void require(bool holds, Message message) {
  if (!holds) refuse(ErrorKind::bad_graph, message);
}

/// The node is valid, but beyond fusile unless `holds`.
inline void require_supported(bool holds, Message message) {
  if (!holds) refuse(ErrorKind::unsupported, message);
}

/// The element types that an operand may have.
enum class Types : std::uint8_t { floats, integers, numbers, boolean, indices, bytes, any };

// Each of these passes if the operand is absent.
void require_type(const Signature& node, std::size_t operand, Types allowed);
void require_type(const Signature& node, std::size_t operand, DType dtype);
void require_rank(const Signature& node, std::size_t operand, std::size_t least, std::size_t most);
/// Passes unless the shapes are known to differ.
void require_shape(const Signature& node, std::size_t operand, const Shape& shape);
void require_one_element(const Signature& node, std::size_t operand);
/// The operand must broadcast to `shape` without enlarging it.
void require_broadcasts_to(const Signature& node, std::size_t operand, const Shape& shape);
/// The operands from `first` up to `end` have one type, which is `allowed`. Returns it.
DType common_type(const Signature& node, Types allowed, std::size_t first = 0,
                  std::size_t end = any_number);

/// The position of a text attribute's value among `choices`.
std::size_t choice(const Attributes& attributes, std::string_view name,
                   std::initializer_list<std::string_view> choices);
std::int64_t positive_attribute(const Attributes& attributes, std::string_view name);

/// False only if the extents are known to differ.
[[nodiscard]] bool may_equal(const Dim& a, const Dim& b);
/// The better known of two extents that must be equal.
Dim unify(const Dim& a, const Dim& b, const char* what);
/// `dim / divisor`, which must leave no remainder. @pre divisor > 0
Dim divide_exactly(const Dim& dim, std::int64_t divisor, const char* what);
Shape unknown_shape(std::size_t rank);

/// Checks an axis, and counts a negative one from the end.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);
/// Also refuses repeats.
Axes resolve_axes(const Integers& axes, std::size_t rank);
/// The attribute `axis`, once it is normalised.
std::size_t axis_of(const Attributes& attributes);

/// An operator whose attribute `axis` is one of its first operand's.
struct AlongAxis : Builtin {
  static void normalize(const Signature& node, Attributes& attributes);
};

/// The elements of an integer operand, if they are all known numbers. None if it is absent.
std::optional<Integers> known_integers(const Signature& node, std::size_t operand);
/// The elements of an operand, if it is a constant.
std::optional<Reals> known_reals(const Signature& node, std::size_t operand);
/// The axes of operand 0 that an operand lists, if they are known; the first `count` if it is
/// absent.
std::optional<Axes> listed_axes(const Signature& node, std::size_t operand, std::size_t count);
/// The length of an operand that lists axes or extents, which must be static. 0 if it is absent.
std::size_t list_length(const Signature& node, std::size_t operand);
/// The extents that an operand lists, each unknown if its values are.
Shape listed_shape(const Signature& node, std::size_t operand);

/// A call's operands as a shape rule sees them, so that evaluation can share the rule's helpers.
/// Those after the first count as constants, and must be whole.
class CallFacts {
 public:
  explicit CallFacts(const Call& call);
  CallFacts(const CallFacts&) = delete;
  CallFacts& operator=(const CallFacts&) = delete;
  ~CallFacts();

  [[nodiscard]] Signature signature() const { return {facts_, *attributes_}; }

 private:
  std::vector<TensorType> types_;
  std::vector<std::optional<Constant>> constants_;
  std::vector<OperandFacts> facts_;
  const Attributes* attributes_;
};

}  // namespace fusile::detail::kit
