// Built as a shared library, this gives all of them to `fusile::load_plugin` and `--plugin`.
#include "npu.hpp"

FUSILE_PLUGIN(extensions) {
  example::add_cube(extensions);
  example::add_npu(extensions);
}
