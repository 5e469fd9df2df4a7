#pragma once

// The whole pattern language. A file that only defines patterns needs just "pattern_set.hpp".
#include "fusile/pattern/captures.hpp"     // IWYU pragma: export
#include "fusile/pattern/explain.hpp"      // IWYU pragma: export
#include "fusile/pattern/matcher.hpp"      // IWYU pragma: export
#include "fusile/pattern/pattern_set.hpp"  // IWYU pragma: export
#include "fusile/pattern/print.hpp"        // IWYU pragma: export
#include "fusile/pattern/rewrite.hpp"      // IWYU pragma: export
#include "fusile/pattern/scopes.hpp"       // IWYU pragma: export
