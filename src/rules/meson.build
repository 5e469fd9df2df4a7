# What runs for each node or each channel, and needs no operator's header.
rules_driver = static_library(
  'fusile_rules_driver', 'rewrite.cpp', 'channels.cpp', 'common_subexpressions.cpp',
  dependencies: fusile_matcher_dep, cpp_args: ['-ftree-vectorize', '-fno-math-errno'], pic: true,
  override_options: ['unity=on', 'unity_size=4'],
)

rules_lib = static_library(
  'fusile_rules',
  'common.cpp', 'weights.cpp',
  'attention.cpp', 'elementwise.cpp', 'layers.cpp', 'normalization.cpp', 'simplification.cpp',
  'quantized.cpp', 'training.cpp',
  objects: rules_driver.extract_all_objects(recursive: false),
  dependencies: ops_dep, pic: true,
  # One unit reads the operators' headers once, which is most of the time to build.
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'],
)

rules_dep = declare_dependency(link_with: rules_lib, dependencies: ops_dep)
