# The matching itself happens in the driver. The families are guards and builders, which run rarely.
rules_driver = static_library(
  'fusile_rules_driver', 'rewrite.cpp',
  dependencies: fusile_matcher_dep, pic: true,
)

rules_lib = static_library(
  'fusile_rules',
  'common.cpp', 'common_subexpressions.cpp', 'weights.cpp',
  'attention.cpp', 'elementwise.cpp', 'layers.cpp', 'normalization.cpp', 'simplification.cpp',
  'quantized.cpp', 'training.cpp',
  objects: rules_driver.extract_all_objects(recursive: false),
  dependencies: ops_dep, pic: true,
  # One unit reads the operators' headers once, which is most of the time to build.
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'],
)

rules_dep = declare_dependency(link_with: rules_lib, dependencies: ops_dep)
