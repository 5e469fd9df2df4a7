#include "fusile/legalize/rules.hpp"

#include "fusile/rules/builtin.hpp"

fusile::pattern::PatternList<fusile::Graph> fusile::builtin_legal_rules() {
  static const pattern::PatternList<Graph> all = rules::LegalRules{};
  return all;
}
