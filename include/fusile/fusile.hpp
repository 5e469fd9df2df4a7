#pragma once

// All that it takes to write patterns, describe a chip, and compile, check and show a plan.
// Narrower headers build faster. Those for caching, ranges of shapes, single operators, plug-ins,
// importing an IR, the shipped chips and testing are not included.

// IWYU pragma: begin_exports
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/backend/simulator/simulator.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/compile/report.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/save.hpp"
#include "fusile/pattern/pattern.hpp"
#include "fusile/rules/builtin.hpp"
#include "fusile/rules/rewrite.hpp"
#include "fusile/rules/vocabulary.hpp"
#include "fusile/runtime/program_file.hpp"
#include "fusile/runtime/session.hpp"
#include "fusile/tflite/load.hpp"
// IWYU pragma: end_exports
