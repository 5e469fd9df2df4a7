#pragma once

#include "arguments.hpp"
#include "console.hpp"

// Each prints its result only once it has all of it, and throws `Error` otherwise.
namespace fusile::cli {

Exit run_verb(const Arguments& arguments);
Exit check_verb(const Arguments& arguments);
Exit bench_verb(const Arguments& arguments);
Exit compile_verb(const Arguments& arguments);
Exit explain_verb(const Arguments& arguments);
Exit report_verb(const Arguments& arguments);
Exit sweep_verb(const Arguments& arguments);
Exit fit_verb(const Arguments& arguments);
Exit fuse_verb(const Arguments& arguments);
Exit allocate_verb(const Arguments& arguments);
Exit targets_verb(const Arguments& arguments);
Exit patterns_verb(const Arguments& arguments);
Exit ops_verb(const Arguments& arguments);

}  // namespace fusile::cli
