#include "fusile/rules/layers.hpp"

#include "fusile/rules/builtin.hpp"

fusile::pattern::PatternList<fusile::Graph> fusile::rules::layer_rules() { return LayerRules{}; }
