precompiled_engine = '-DFUSILE_PRECOMPILED_ENGINE'

# The graph's larger members and the driver, for all who link this library.
rules_engine = static_library(
  'fusile_rules_engine', 'engine.cpp',
  dependencies: fusile_matcher_dep, pic: true,
  cpp_args: ['-DFUSILE_DEFINES_ENGINE', '-fno-semantic-interposition'],
)

# Apart, so that only a program that asks why links it.
rules_explain = static_library(
  'fusile_rules_explain', 'explain.cpp',
  dependencies: fusile_matcher_dep, cpp_args: precompiled_engine, pic: true,
  override_options: ['optimization=1'],
)

# What runs for each node or each channel, and needs no operator's header.
rules_passes = static_library(
  'fusile_rules_passes', 'rewrite.cpp', 'channels.cpp', 'common_subexpressions.cpp',
  dependencies: fusile_matcher_dep, pic: true,
  cpp_args: [precompiled_engine, '-ftree-vectorize', '-fno-math-errno'],
  override_options: ['unity=on', 'unity_size=4'],
)

rules_objects = []
foreach part : [rules_engine, rules_explain, rules_passes]
  rules_objects += part.extract_all_objects(recursive: false)
endforeach

rules_lib = static_library(
  'fusile_rules',
  'common.cpp', 'weights.cpp',
  'attention.cpp', 'elementwise.cpp', 'layers.cpp', 'normalization.cpp', 'simplification.cpp',
  'packed.cpp', 'quantized.cpp', 'spellings.cpp', 'training.cpp',
  objects: rules_objects, dependencies: ops_dep, cpp_args: precompiled_engine, pic: true,
  # One unit reads the operators' headers once, which is most of the time to build.
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'],
)

rules_dep = declare_dependency(
  link_with: rules_lib, dependencies: ops_dep, compile_args: precompiled_engine,
)
