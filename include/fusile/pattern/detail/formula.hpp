#pragma once

// Writes a pattern as a formula. Include "fusile/pattern/print.hpp" instead.
#include "fusile/graph/detail/precompiled.hpp"
#include "fusile/pattern/print.hpp"  // NOLINT(misc-header-include-cycle)

// NOLINTBEGIN(misc-definitions-in-headers): they are inline but in the one file that defines them.
namespace fusile::detail::matching {

/// What goes between a word's brackets before its children do.
inline std::string print_settings(const Head& head) {
  switch (head.kind) {
    case Kind::result: return head.low < 0 ? "any" : join_text(head.low);
    case Kind::computed: return "";
    case Kind::axis: return join_text(head.low);
    case Kind::near:
    case Kind::scalar: return join_text(head.number);
    case Kind::rank:
    case Kind::repeat:
    case Kind::each:
    case Kind::siblings:
    case Kind::region:
      if (head.low == head.high) return join_text(head.low);
      return head.high < 0 ? join_text(head.low, "..") : join_text(head.low, "..", head.high);
    case Kind::ints: {
      const std::string list = join_text(head.integers);
      return list.substr(1, list.size() - 2);
    }
    case Kind::dtype: {
      std::string types;
      for (int type = 1; type < static_cast<int>(dtype_count); ++type) {
        if (((head.low >> type) & 1) == 0) continue;
        types += join_text(types.empty() ? "" : ", ", static_cast<DType>(type));
      }
      return types;
    }
    default: return std::string(head.text);
  }
}

inline std::string print_children(const Syntax& syntax, std::string_view separator) {
  std::string text;
  for (std::size_t index = 0; index < syntax.child_count; ++index) {
    text += join_text(index == 0 ? "" : separator, print(*syntax.children[index]));
  }
  return text;
}

FUSILE_ENGINE_INLINE std::string print(const Syntax& syntax) {
  const Head& head = *syntax.head;
  switch (head.kind) {
    case Kind::capture:
    case Kind::attribute: {
      if (syntax.child_count == 0) return head.text.empty() ? "_" : std::string(head.text);
      const std::string_view sign = head.kind == Kind::capture ? ": " : " = ";
      return join_text(head.text, head.text.empty() ? "" : sign, print_children(syntax, " & "));
    }
    case Kind::one_of: return join_text('(', print_children(syntax, " | "), ')');
    case Kind::all_of: return print_children(syntax, " & ");
    case Kind::chain: return join_text('(', print_children(syntax, " -> "), ')');
    case Kind::finding: return join_text("finding", head.word.empty() ? "" : ".", head.word);
    case Kind::outer: return print_children(syntax, "");
    case Kind::near: return join_text(head.tolerance == 0 ? "" : "~", head.number);
    case Kind::text: return join_text('"', head.text, '"');
    case Kind::ints:
    case Kind::ints_of: return join_text('[', print_settings(head), ']');
    default: break;
  }
  const std::string settings = print_settings(head);
  if (settings.empty() && syntax.child_count == 0) return std::string(head.word);
  return join_text(head.word, '(', settings,
                   settings.empty() || syntax.child_count == 0 ? "" : "; ",
                   print_children(syntax, ", "), ')');
}

FUSILE_ENGINE_INLINE std::string print(const Description& pattern) {
  std::string text = print(*pattern.match);
  if (pattern.guarded) text += " when its guard holds";
  if (pattern.by_function) text += " => a function";
  if (pattern.replacement->size != 0) text += " => " + print(*pattern.replacement);
  return text;
}

}  // namespace fusile::detail::matching
// NOLINTEND(misc-definitions-in-headers)
