#pragma once

#include "fusile/program/program.hpp"

namespace fusile::detail {

/// Adds what earlier releases did not store. The parts are not checked yet.
void migrate(ProgramParts& parts);

}  // namespace fusile::detail
