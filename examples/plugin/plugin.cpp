// Built as a shared library, this gives the operator to `fusile::load_plugin`.
#include "cube.hpp"

FUSILE_PLUGIN(extensions) { example::add_cube(extensions); }
