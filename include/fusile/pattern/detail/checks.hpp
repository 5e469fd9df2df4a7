#pragma once

#include <cstddef>

#include "fusile/pattern/detail/analysis.hpp"

namespace fusile::detail::matching {

/// Finds the first mistake in an analysed pattern.
class Checks {
 public:
  constexpr Checks(Program& program, const Term* terms, const Capture* captures)
      : program_(&program), terms_(terms), captures_(captures) {}

  constexpr void run() {
    check_root();
    for (Index index = 0; index < terms_[0].end; ++index) check_match(index);
    if (program_->replacement == nothing) return;
    check_outputs();
    for (Index index = program_->replacement; index < program_->term_count; ++index) {
      check_replacement(index);
    }
  }

 private:
  constexpr void require(bool holds, Mistake mistake, Index culprit) {
    if (holds || program_->diagnosis.mistake != Mistake::none) return;
    const Head& head = *terms_[culprit].head;
    program_->diagnosis = {mistake, head.text.empty() ? head.word : head.text};
  }

  constexpr void check_root() {
    if (program_->kind == pattern::PatternKind::stride) {
      require(terms_[0].kind == Kind::chain && terms_[0].head->kind == Kind::region,
              Mistake::stride_without_region, 0);
    }
    const bool several = terms_[0].kind == Kind::together || terms_[0].kind == Kind::siblings;
    for (Index root = several ? 1 : 0; root < terms_[0].end; root = terms_[root].end) {
      require(is_structured(terms_, root) && !terms_[root].shared, Mistake::no_root, root);
    }
  }

  /// Whether a scope or stride grows forwards through this step.
  [[nodiscard]] constexpr bool grows_through(Index step, Index from) const {
    const Term& term = terms_[from];
    if (!grows_forwards(term)) return false;
    for (Index child = first_child(from); child < term.end; child = terms_[child].end) {
      if (term.kind == Kind::chain ? child == step : grows_through(step, child)) return true;
    }
    return false;
  }

  [[nodiscard]] constexpr bool is_last_operand(Index index) const {
    for (Index node = 0; node < index; ++node) {
      if (!is_node(terms_[node].kind) || terms_[node].attributes != terms_[index].end) continue;
      for (Index child = first_child(node); child <= index; child = terms_[child].end) {
        if (child == index) return true;
      }
    }
    return false;
  }

  constexpr void check_match(Index index) {
    const Term& term = terms_[index];
    switch (term.kind) {
      case Kind::op: check_node(index, false); break;
      case Kind::region:
        require(program_->kind != pattern::PatternKind::rule && grows_through(index, 0),
                Mistake::misplaced, index);
        require(term.low >= 0 && term.low <= term.high && term.high > 0, Mistake::bounds, index);
        break;
      case Kind::each: require(is_last_operand(index), Mistake::misplaced, index); [[fallthrough]];
      case Kind::repeat:
      case Kind::siblings:
        require(term.low >= 0 && term.low <= term.high && term.high > 0 && term.high <= 256,
                Mistake::bounds, index);
        break;
      case Kind::rest: require(is_last_operand(index), Mistake::misplaced, index); break;
      case Kind::rank: require(term.low <= term.high, Mistake::bounds, index); break;
      case Kind::result: check_result(index); break;
      case Kind::rearranged: check_effect(index); break;
      case Kind::out:
        require(is_structured(terms_, index) && !term.shared, Mistake::misplaced, index);
        break;
      case Kind::attributes_of: require(false, Mistake::misplaced, index); break;
      default: break;
    }
  }

  constexpr void check_result(Index index) {
    const Term& node = terms_[index + 1];
    require(node.kind != Kind::op || terms_[index].low < 0 ||
                static_cast<std::size_t>(terms_[index].low) < node.head->schema->max_results,
            Mistake::result_index, first_child(index));
  }

  /// Each name at most once on a side, and each on the left also on the right.
  constexpr void check_effect(Index index) {
    const Index left = terms_[index + 1].end;
    if (left == terms_[index].end) return;
    const Index right = terms_[left].end;
    for (Index name = left; name < terms_[index].end; ++name) {
      if (terms_[name].kind != Kind::dim_name) continue;
      int before = 0;
      int after = 0;
      for (Index other = left; other < terms_[index].end; ++other) {
        if (terms_[other].slot == terms_[name].slot) ++(other < right ? before : after);
      }
      require(before <= 1 && after == 1, Mistake::bad_dimensions, index);
    }
  }

  [[nodiscard]] constexpr bool may_be_range(const Term& term) const {
    if (term.kind == Kind::computed || term.kind == Kind::finding) return true;
    return term.slot != nothing && captures_[term.slot].repetition != nothing;
  }

  constexpr void check_node(Index index, bool replacing) {
    const Term& term = terms_[index];
    const OpSchema& schema = *term.head->schema;
    std::size_t fixed = 0;
    bool variadic = false;
    for (Index child = first_child(index); child < term.attributes; child = terms_[child].end) {
      const Term& operand = terms_[child];
      if (replacing ? may_be_range(operand) : is_variadic(operand)) {
        variadic = true;
        continue;
      }
      if (replacing && !variadic && fixed < schema.max_operands() &&
          schema.operand(fixed).arity != OperandSpec::Arity::optional) {
        require(!may_be_absent(child), Mistake::optional_operand, child);
      }
      ++fixed;
    }
    require((term.open && !replacing) ||
                (fixed <= schema.max_operands() && (variadic || fixed >= schema.min_operands())),
            Mistake::operand_count, index);
    for (Index child = term.attributes; child < term.end; child = terms_[child].end) {
      if (terms_[child].kind == Kind::attribute) check_attribute(child, schema, replacing);
    }
  }

  constexpr void check_attribute(Index index, const OpSchema& schema, bool replacing) {
    bool known = false;
    for (const AttributeSpec& spec : schema.attributes) {
      if (spec.name != terms_[index].head->text) continue;
      known = true;
      for (Index part = first_child(index); part < terms_[index].end; ++part) {
        const Kind kind = terms_[part].kind;
        if (kind == Kind::computed) break;
        require(!is_node(kind), Mistake::attribute_kind, index);
        if (kind >= Kind::near && kind <= Kind::text) {
          require((kind == Kind::text) == (spec.kind == AttributeKind::text),
                  Mistake::attribute_kind, index);
        }
      }
    }
    require(known, Mistake::unknown_attribute, index);
    require(!replacing || count_terms(terms_, first_child(index), terms_[index].end) == 1,
            Mistake::not_buildable, index);
  }

  /// Whether a term of the replacement may stand for no value.
  [[nodiscard]] constexpr bool may_be_absent(Index index) const {
    const Term& term = terms_[index];
    return term.kind == Kind::absent || (term.kind == Kind::capture && term.slot != nothing &&
                                         captures_[term.slot].optional && !is_conditional(index));
  }

  /// Whether the term is built only if its captures are bound.
  [[nodiscard]] constexpr bool is_conditional(Index index) const {
    for (Index outer = program_->replacement; outer < index; ++outer) {
      const Term& term = terms_[outer];
      if (index >= term.end) continue;
      if (term.kind == Kind::one_of) return true;
      if (term.kind == Kind::maybe && (index < term.target || index >= terms_[term.target].end)) {
        return true;
      }
    }
    return false;
  }

  constexpr void check_replacement(Index index) {
    const Term& term = terms_[index];
    switch (term.kind) {
      case Kind::op: check_node(index, true); break;
      case Kind::like:
        require(term.slot != nothing, Mistake::not_buildable, index);
        for (Index child = term.attributes; child < term.end; child = terms_[child].end) {
          require(terms_[child].kind != Kind::attribute ||
                      count_terms(terms_, first_child(child), terms_[child].end) == 1,
                  Mistake::not_buildable, child);
        }
        break;
      case Kind::capture:
        require(term.slot != nothing && term.end <= index + 2 &&
                    (term.end == index + 1 || terms_[index + 1].kind == Kind::constant),
                Mistake::not_buildable, index);
        break;
      case Kind::result:
        require(term.low >= 0 && is_node(terms_[index + 1].kind), Mistake::not_buildable, index);
        check_result(index);
        break;
      case Kind::one_of:
      case Kind::absent:
      case Kind::maybe:
      case Kind::rest:
      case Kind::together:
      case Kind::constant:
      case Kind::near:
      case Kind::scalar:
      case Kind::ints:
      case Kind::ints_of:
      case Kind::axis:
      case Kind::text:
      case Kind::computed:
      case Kind::finding:
      case Kind::attribute:
      case Kind::attributes_of: break;
      default: require(term.kind >= Kind::dim_name, Mistake::not_buildable, index);
    }
  }

  /// Compares the counts of outputs, where both are known before the graph is.
  constexpr void check_outputs() {
    std::size_t wanted =
        terms_[0].kind == Kind::together ? count_terms(terms_, 1, terms_[0].end) : 1;
    for (Index index = 0; index < terms_[0].end; ++index) {
      const Term& term = terms_[index];
      if (term.kind == Kind::siblings || term.kind == Kind::every_result) return;
      if (term.kind != Kind::out) continue;
      if (term.slot == nothing) return require(false, Mistake::misplaced, index);
      const Capture& capture = captures_[term.slot];
      if (capture.optional || capture.repetition != nothing || capture.mentions > 1) return;
      ++wanted;
    }
    const Index root = program_->replacement;
    const Term& term = terms_[root];
    if (term.kind == Kind::together) {
      require(count_terms(terms_, first_child(root), term.end) == wanted, Mistake::output_count,
              root);
    } else if (term.kind != Kind::one_of && term.kind != Kind::like && !may_be_range(term)) {
      require(wanted <= (term.kind == Kind::op ? term.head->schema->max_results : 1),
              Mistake::output_count, root);
    }
  }

  Program* program_;
  const Term* terms_;
  const Capture* captures_;
};

}  // namespace fusile::detail::matching
