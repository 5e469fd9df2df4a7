# The inner loops that all operators share. They are small, and worth vectorising.
ops_loops = static_library(
  'fusile_ops_loops', 'products.cpp', 'views.cpp', 'window.cpp',
  dependencies: fusile_matcher_dep, cpp_args: '-ftree-vectorize', override_options: ['optimization=1'], pic: true,
)

# The rest is mostly shape rules, which take three times as long to compile at -O2.
ops_lib = static_library(
  'fusile_ops',
  'builtin.cpp', 'checks.cpp', 'interpreter.cpp',
  'elementwise_ops.cpp', 'fused_ops.cpp', 'layer_ops.cpp', 'layout_ops.cpp', 'model_ops.cpp',
  objects: ops_loops.extract_all_objects(recursive: false),
  dependencies: fusile_matcher_dep, override_options: ['optimization=g'], pic: true,
)

ops_dep = declare_dependency(link_with: ops_lib, dependencies: fusile_matcher_dep)
