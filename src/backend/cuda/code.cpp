#include "code.hpp"

#include <array>
#include <cmath>

namespace fusile::cuda::detail {

Value spell_all(std::string_view pattern, std::span<const Value> values) {
  Value made;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '$') {
      made.text += pattern[at];
      continue;
    }
    const std::string_view name = pattern.substr(++at, 1);
    const std::size_t which = name.empty() ? values.size() : name.front() - '0';
    if (which >= values.size())
      fail(ErrorKind::bad_argument, "nothing stands for $", name, " in the CUDA text ", pattern);
    made.text += values[which].text;
    made.traits |= values[which].traits;
  }
  return made;
}

Value spell(std::string_view pattern, Values values) { return spell_all(pattern, values); }

Value real(double number, std::string_view type) {
  if (std::isnan(number)) return spell("not_a_number<$0>()", {type});
  if (std::isinf(number)) return spell("($0infinity<$1>())", {number < 0 ? "-" : "", type});
  std::string spelling = join_text(number);
  if (spelling.find_first_of(".e") == std::string::npos) spelling += ".0";
  return spell("$0($1)", {type, spelling});
}

Value run_from(const Value& first) {
  Value lanes = with_traits(spell("($0 + e)", {first}), Value::by_lane);
  lanes.run = first.text;
  return lanes;
}

Value with_traits(Value value, unsigned traits) {
  value.traits |= traits;
  return value;
}

Value plus(const Value& a, const Value& b) {
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  const auto [run, other] = a.run.empty() ? std::tie(b, a) : std::tie(a, b);
  if (run.run.empty() || other.varies()) return spell("($0 + $1)", {a, b});
  return with_traits(run_from(spell("($0 + $1)", {run.run, other})), run.traits);
}

Value times(const Value& a, std::int64_t factor) {
  if (factor == 0 || a.is(0)) return 0;
  return factor == 1 ? a : spell("$0 * $1", {a, factor});
}

Value both(const Value& a, const Value& b) {
  if (a.text.empty() || b.text.empty()) return a.text.empty() ? b : a;
  return spell("$0 && $1", {a, b});
}

Index digits(const Value& flat, const Extents& extents) {
  const std::int64_t total = element_count(extents);
  Index index(extents.size(), 0);
  std::int64_t divisor = total;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const bool leads = divisor == total;
    divisor /= extents[axis];
    if (extents[axis] == 1 || flat.is(0)) continue;
    Value digit = flat;
    if (divisor != 1) digit = spell("($0 / $1)", {digit, divisor});
    if (!leads) digit = spell("($0 % $1)", {digit, extents[axis]});
    digit.digit = {flat.text, divisor, extents[axis], total};
    index[axis] = std::move(digit);
  }
  return index;
}

std::string_view stored_type(DType dtype) {
  constexpr std::array<std::string_view, 14> names{"void", "float", "double", "Half", "Brain",
                                                   "i8",   "i16",   "int",    "i64",  "u8",
                                                   "u16",  "u32",   "u64",    "bool"};
  return is_compact(dtype) ? "u8" : names[static_cast<std::size_t>(dtype)];
}

std::string_view wide_type(DType dtype) { return is_narrow(dtype) ? "float" : stored_type(dtype); }

void Code::line(std::string_view pattern, Values values) {
  if (pattern.starts_with('}')) --depth_;
  text_ += std::string(2 * depth_, ' ') + spell(pattern, values).text + '\n';
  if (pattern.ends_with('{')) ++depth_;
}

}  // namespace fusile::cuda::detail
