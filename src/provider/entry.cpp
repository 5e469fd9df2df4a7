// fusile's own provider, for the shipped targets.
#include "fusile/compile/toolchain.hpp"

FUSILE_DETAIL_PROVIDER("FusileExecutionProvider", "cpu", [](fusile::Extensions&) {})
