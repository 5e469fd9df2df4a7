#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// What the stages ask an operator, so that none of them needs to know its name.
namespace fusile {

/// How an operator bears 16-bit floats.
enum class Sensitivity : std::uint8_t {
  by_class,   ///< As its `op_class` suggests. Of your own operators, only products are narrowed.
  fixed,      ///< Its types are part of its meaning.
  periodic,   ///< As `sensitive`, and so is whatever makes its angles.
  sensitive,  ///< It magnifies errors, or its results span more than 16 bits hold.
  ordinary,
  exact,  ///< It only moves or picks elements, so a cast may go on either side of it.
  matrix,
};

/// How an operator only renames its operands' elements, so that strides can stand in for it. All of
/// the class `view` reshape.
enum class Aliasing : std::uint8_t {
  none,
  permutes,  ///< By its attribute `perm`.
  picks,     ///< The evenly spaced part that its index map reads.
  repeats,   ///< A broadcast.
  splits,    ///< Into consecutive pieces, along its attribute `axis`.
  joins,     ///< The reverse.
};

struct OpProperties {
  Sensitivity sensitivity = Sensitivity::by_class;
  Aliasing aliasing = Aliasing::none;
  /// It works on [batch, channels, positions...]. Any pool does, and whatever has a `kernel_shape`.
  bool spatial = false;
  bool transposed_filters = false;  ///< Its weights have their input channels first.
  bool scores_keys = false;         ///< It makes a row of scores on its way, one for each key.
  bool additive = false;     ///< Its results for the parts of a reduction add up to the whole.
  bool measures = false;     ///< It reads its operands' shapes, and no element.
  bool dequantizes = false;  ///< It makes weights of integers, which products want unfolded.
  /// How many running figures, such as the greatest score, follow each row of its partial results.
  int statistics = 0;
  /// Operators that the rules turn into this one. Options and tilers for them are for it too.
  std::array<std::string_view, 2> stands_for;
};

enum class OperandRole : std::uint8_t {
  data,
  weights,  ///< A product's filters or right matrix, if that is not its second operand.
};

}  // namespace fusile
