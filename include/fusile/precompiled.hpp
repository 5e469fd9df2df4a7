// What a file of patterns includes, for your build to precompile.

// IWYU pragma: begin_exports
#include "fusile/graph/builder.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/pattern/explain.hpp"
#include "fusile/pattern/pattern.hpp"
#include "fusile/pattern/rewrite.hpp"
#include "fusile/rules/vocabulary.hpp"
// IWYU pragma: end_exports
