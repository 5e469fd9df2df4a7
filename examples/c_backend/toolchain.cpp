// As a shared library, this is a plug-in, ONNX Runtime's MicaExecutionProvider, and mica.py's core.
#include "fusile/compile/toolchain.hpp"

#include "c_backend/runner.hpp"
#include "fusile/rules/vocabulary.hpp"

namespace {

using namespace fusile::pattern;

// The chip has no Abs.
struct AbsAsRelus : Rule<"abs_as_relus"> {
  using match = Abs<Any<"x", Floating>>;
  using replace = Add<Relu<Any<"x">>, Relu<Neg<Any<"x">>>>;
};

struct RunningChip : mica::Chip {
  static constexpr auto runner = fusile::runner_of<mica::Runner>;
};

}  // namespace

using Mica = fusile::Toolchain<RunningChip, AbsAsRelus>;
FUSILE_EXPORT(Mica)
