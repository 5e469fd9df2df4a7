# Each unit pays seconds for the headers, so files are compiled several at a time.

# The inner loops that all operators share.
ops_loops = static_library(
  'fusile_ops_loops', 'attention.cpp', 'detection.cpp', 'encoded_conv.cpp', 'fourier.cpp',
  'integer_arithmetic.cpp', 'packing.cpp', 'products.cpp', 'requantize.cpp', 'views.cpp', 'window.cpp',
  dependencies: fusile_matcher_dep, cpp_args: '-ftree-vectorize', pic: true,
  override_options: ['optimization=1', 'unity=on', 'unity_size=12'],
)

# The rest is mostly shape rules, which optimising makes slow to compile and hardly faster.
ops_lib = static_library(
  'fusile_ops',
  'builtin.cpp', 'checks.cpp', 'interpreter.cpp', 'elementwise_ops.cpp', 'layout_ops.cpp',
  'fused_ops.cpp', 'layer_ops.cpp', 'model_ops.cpp', 'long_windows.cpp',
  objects: ops_loops.extract_all_objects(recursive: false),
  dependencies: fusile_matcher_dep, pic: true,
  override_options: ['optimization=g', 'unity=on', 'unity_size=5'],
)

ops_dep = declare_dependency(link_with: ops_lib, dependencies: fusile_matcher_dep)
