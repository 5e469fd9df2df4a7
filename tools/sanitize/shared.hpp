// Precompiled for the sanitized build. It leaves out rules/vocabulary.hpp, whose names some tests
// and examples define for operators of their own.
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/compile/cache.hpp"
#include "fusile/compile/generic_session.hpp"
#include "fusile/compile/operator_compiler.hpp"
#include "fusile/fusion/schedule.hpp"
#include "fusile/graph/verify.hpp"
#include "fusile/hardware/cpu.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/ops/all.hpp"
#include "fusile/pattern/pattern.hpp"
#include "fusile/tiling/tilers.hpp"
