// A plug-in whose kernel for the example's chip writes nothing.
#include "fusile/compile/plugin.hpp"

FUSILE_PLUGIN(extensions) {
  extensions.backends["cube-npu"] = [](const fusile::Program& /*program*/) {
    return fusile::OwnKernels{.steps = {{"Cube", [](const fusile::TileCall& /*tile*/) {}}}};
  };
}
