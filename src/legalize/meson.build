legalize_lib = static_library(
  'fusile_legalize',
  'layout.cpp', 'legalize.cpp', 'integer_steps.cpp', 'choose_precision.cpp', 'narrow.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

legalize_dep = declare_dependency(link_with: legalize_lib, dependencies: [program_dep, rules_dep])
