#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fusile/pattern/detail/program.hpp"

namespace fusile::detail::matching {

/// Lays a `Syntax` tree out as terms, resolves its names and parses its dimension lists.
class Flattener {
 public:
  constexpr Flattener(Program& program, Term* terms, Capture* captures)
      : program_(&program), terms_(terms), captures_(captures) {}

  constexpr void add_match(const Syntax& syntax) { add(syntax, {.root = true}); }

  constexpr void add_replacement(const Syntax& syntax) {
    program_->replacement = program_->term_count;
    add(syntax, {.root = true, .replacing = true});
  }

 private:
  /// The `Local`s around a term, innermost first.
  struct Prefix {
    std::string_view text;
    Index ordinal = 0;
    const Prefix* outer = nullptr;
    int depth = 0;
  };

  struct Context {
    Index ordinal = 0;
    const Prefix* prefix = nullptr;
    int depth = 0;  // Of `prefix`. Sanitizers make comparisons with null non-constant.
    Index prev = nothing;
    Kind parent = Kind::all_of;
    bool root = false;
    bool shared = false;
    bool in_attribute = false;
    bool replacing = false;
  };

  constexpr void refuse(Mistake mistake, std::string_view culprit) {
    if (program_->diagnosis.mistake == Mistake::none) program_->diagnosis = {mistake, culprit};
  }

  constexpr Index open(Kind kind, const Head& head, const Context& context) {
    const Index index = program_->term_count++;
    Term& term = terms_[index];
    term.kind = kind;
    term.shared = context.shared;
    term.ordinal = context.ordinal;
    term.low = head.low;
    term.high = head.high;
    term.head = &head;
    return index;
  }

  constexpr void close(Index term) { terms_[term].end = program_->term_count; }

  constexpr void add(const Syntax& syntax, Context context) {
    const Head& head = *syntax.head;
    if (head.kind == Kind::shared || head.kind == Kind::local || head.kind == Kind::outer) {
      add_transparent(syntax, context);
      return;
    }
    const bool step = context.parent == Kind::chain;
    if (!step && (head.kind == Kind::repeat || head.kind == Kind::region)) {
      const Index chain = open(Kind::chain, head, context);
      context.prev = terms_[chain].slot = hidden_slot(chain);
      context.parent = Kind::chain;
      add(syntax, context);
      close(chain);
      return;
    }
    const Index index = open(head.kind, head, context);
    describe(index, context);
    if (step && head.kind == Kind::maybe && !context.replacing) {
      terms_[index].kind = Kind::repeat;
      terms_[index].high = 1;
    }
    context.parent = terms_[index].kind;
    context.root = false;
    add_children(syntax, context, false);
    terms_[index].attributes = program_->term_count;
    if (is_node(head.kind)) {
      terms_[index].open = terms_[index].attributes == index + 1;
      add_children(syntax, context, true);
    }
    if (head.kind == Kind::shaped || head.kind == Kind::ints_of) add_list(head, context);
    if (head.kind == Kind::rearranged && !head.text.empty()) add_effect(head, context);
    close(index);
  }

  constexpr void add_transparent(const Syntax& syntax, Context context) {
    const Prefix prefix{syntax.head->text, context.ordinal, context.prefix, context.depth};
    if (syntax.head->kind == Kind::shared) {
      context.shared = true;
    } else if (syntax.head->kind == Kind::local) {
      context.prefix = &prefix;
      ++context.depth;
    } else {
      step_out(context, "Outer");
    }
    ++context.ordinal;
    add(*syntax.children[0], context);
  }

  constexpr void step_out(Context& context, std::string_view culprit) {
    if (context.depth == 0) return refuse(Mistake::misplaced, culprit);
    context.prefix = context.prefix->outer;
    --context.depth;
  }

  /// Fills in what depends on the kind, and passes on to the children what they need.
  constexpr void describe(Index index, Context& context) {
    Term& term = terms_[index];
    const Head& head = *term.head;
    if (is_node(head.kind) && context.replacing) context.in_attribute = false;
    if (head.kind == Kind::like || head.kind == Kind::computed || head.kind == Kind::finding) {
      if (!context.replacing) refuse(Mistake::misplaced, head.word);
      program_->computes = true;
    }
    switch (head.kind) {
      // A function, like an attribute, may be given a capture of any kind.
      case Kind::computed: context.in_attribute = true; break;
      case Kind::op: term.fingerprint = fingerprint(head.schema->key); break;
      case Kind::capture:
      case Kind::rest:
      case Kind::out:
      case Kind::like:
      case Kind::attributes_of:
        if (head.text.empty()) break;
        term.slot = slot(
            head.text, context.in_attribute ? CaptureKind::attribute : CaptureKind::value, context);
        if (term.slot != nothing && head.low == 1) captures_[term.slot].same = true;
        break;
      case Kind::chain: context.prev = term.slot = hidden_slot(index); break;
      case Kind::prev:
        if (context.prev == nothing) refuse(Mistake::misplaced, "Prev");
        term.slot = context.prev;
        break;
      case Kind::negation: context.shared = true; break;
      case Kind::attribute: context.in_attribute = true; [[fallthrough]];
      case Kind::any_attributes:
        if (!is_node(context.parent)) refuse(Mistake::misplaced, head.word);
        break;
      case Kind::together:
      case Kind::siblings:
        if (!context.root) refuse(Mistake::misplaced, head.word);
        break;
      default: break;
    }
  }

  constexpr void add_children(const Syntax& syntax, Context context, bool attributes) {
    const bool sorted = is_node(syntax.head->kind);
    ++context.ordinal;
    for (std::size_t index = 0; index < syntax.child_count; ++index) {
      const Syntax& child = *syntax.children[index];
      if (!sorted || says_attribute(child) == attributes) add(child, context);
      context.ordinal = static_cast<Index>(context.ordinal + child.size);
    }
  }

  static constexpr bool says_attribute(const Syntax& syntax) {
    const Kind kind = syntax.head->kind;
    return kind == Kind::local || kind == Kind::outer ? says_attribute(*syntax.children[0])
                                                      : is_attribute(kind);
  }

  // Names.

  constexpr Index hidden_slot(Index chain) {
    captures_[program_->capture_count].repetition = chain;
    captures_[program_->capture_count].structured = true;
    return program_->capture_count++;
  }

  constexpr void append(Capture& capture, std::string_view text) {
    if (capture.length + text.size() > Capture::longest_name) {
      return refuse(Mistake::long_name, text);
    }
    char* letters = capture.letters.data();
    for (const char letter : text) letters[capture.length++] = letter;
  }

  constexpr void append_prefix(Capture& capture, const Prefix& prefix) {
    if (prefix.text.empty()) {
      // The ordinal alone sets this occurrence apart from all others.
      append(capture, "#");
      for (int rest = prefix.ordinal; rest != 0; rest /= 10) {
        append(capture, std::string_view("0123456789").substr(rest % 10, 1));
      }
    } else {
      if (prefix.depth != 0) append_prefix(capture, *prefix.outer);
      append(capture, prefix.text);
    }
    append(capture, ".");
  }

  constexpr Index slot(std::string_view name, CaptureKind kind, Context context) {
    for (; name.starts_with('^'); name.remove_prefix(1)) step_out(context, name);
    Capture capture{.kind = kind, .mentions = 1};
    if (context.depth != 0) append_prefix(capture, *context.prefix);
    append(capture, name);
    capture.hash = hash_text(capture.name());
    for (Index index = 0; index < program_->capture_count; ++index) {
      Capture& known = captures_[index];
      if (known.hash != capture.hash) continue;
      // A replacement may take an attribute from a capture of any kind.
      if (known.kind != kind && (!context.replacing || kind != CaptureKind::attribute)) {
        refuse(Mistake::capture_of_two_kinds, name);
      }
      if (!context.replacing) ++known.mentions;
      return index;
    }
    if (context.replacing) {
      refuse(Mistake::unbound_capture, name);
      return nothing;
    }
    captures_[program_->capture_count] = capture;
    return program_->capture_count++;
  }

  // Dimension lists.

  static constexpr std::string_view trimmed(std::string_view text) {
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    return text;
  }

  /// The first, or the last, of `signs` outside parentheses; else the text's size.
  static constexpr std::size_t find_outside(std::string_view text, std::string_view signs,
                                            bool last) {
    std::size_t found = text.size();
    int depth = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
      depth += static_cast<int>(text[at] == '(') - static_cast<int>(text[at] == ')');
      if (depth != 0 || (text[at] != signs.front() && text[at] != signs.back())) continue;
      if (!last) return at;
      if (at != 0) found = at;
    }
    return found;
  }

  constexpr void add_list(const Head& head, const Context& context) {
    int ellipses = 0;
    for (std::string_view rest = trimmed(head.text); !rest.empty();) {
      const std::size_t comma = find_outside(rest, ",", false);
      const std::string_view item = trimmed(rest.substr(0, comma));
      rest.remove_prefix(comma == rest.size() ? comma : comma + 1);
      if (item != "..." && item != "_") {
        add_expression(item, head, context);
        continue;
      }
      if (context.replacing || (item == "..." && ++ellipses > 1)) {
        refuse(Mistake::bad_dimensions, head.text);
      }
      close(open(item == "_" ? Kind::dim_any : Kind::dim_ellipsis, head, context));
    }
  }

  constexpr void add_expression(std::string_view text, const Head& head, const Context& context) {
    text = trimmed(text);
    std::size_t sign = find_outside(text, "+-", true);
    if (sign == text.size()) sign = find_outside(text, "*/", true);
    if (sign != text.size()) {
      const Kind additive = text[sign] == '+' ? Kind::dim_sum : Kind::dim_difference;
      const Kind kind = text[sign] == '*' ? Kind::dim_product : additive;
      const Index index = open(text[sign] == '/' ? Kind::dim_quotient : kind, head, context);
      add_expression(text.substr(0, sign), head, context);
      add_expression(text.substr(sign + 1), head, context);
      close(index);
    } else if (text.starts_with('(') && text.ends_with(')')) {
      add_expression(text.substr(1, text.size() - 2), head, context);
    } else {
      add_atom(text, head, context);
    }
  }

  constexpr void add_atom(std::string_view text, const Head& head, const Context& context) {
    const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
    bool number = !digits.empty() && digits.size() < 19;
    bool name = !text.empty() && text[0] > '9' && text != "_";
    std::int64_t value = 0;
    for (const char letter : digits) {
      const bool digit = letter >= '0' && letter <= '9';
      number = number && digit;
      if (number) value = (value * 10) + (letter - '0');
      name = name && (digit || letter == '_' || letter == '.' || letter == '^' ||
                      ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'));
    }
    if (!number && !name) refuse(Mistake::bad_dimensions, head.text);
    const Index index = open(name ? Kind::dim_name : Kind::dim_number, head, context);
    terms_[index].low = digits.size() == text.size() ? value : -value;
    if (name) terms_[index].slot = slot(text, CaptureKind::dim, context);
    close(index);
  }

  /// Two groups, for the two sides; each holds a group of factors for each axis.
  constexpr void add_effect(const Head& head, const Context& context) {
    const std::size_t arrow = head.text.find("->");
    if (arrow == std::string_view::npos) return refuse(Mistake::bad_dimensions, head.text);
    add_group(head.text.substr(0, arrow), true, head, context);
    add_group(head.text.substr(arrow + 2), true, head, context);
  }

  constexpr void add_group(std::string_view text, bool side, const Head& head,
                           const Context& context) {
    const Index group = open(Kind::dim_group, head, context);
    for (text = trimmed(text); !text.empty();) {
      const std::string_view item = text.substr(0, find_outside(text, " ", false));
      text = trimmed(text.substr(item.size()));
      if (side) {
        const bool nested = item.starts_with('(') && item.ends_with(')');
        add_group(nested ? item.substr(1, item.size() - 2) : item, false, head, context);
      } else if (item != "1") {
        if (item[0] <= '9') refuse(Mistake::bad_dimensions, head.text);
        add_atom(item, head, context);
      }
    }
    close(group);
  }

  Program* program_;
  Term* terms_;
  Capture* captures_;
};

}  // namespace fusile::detail::matching
