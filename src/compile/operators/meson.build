operators_lib = static_library(
  'fusile_operators', 'compiler.cpp', 'description.cpp', 'direct.cpp', 'launcher.cpp', 'stream.cpp',
  dependencies: fusile_matcher_dep, cpp_args: '-DBOOST_DISABLE_ASSERTS',
  override_options: ['optimization=1', 'unity=on', 'unity_size=8'], pic: true,
  build_by_default: false,
)

operators_dep = declare_dependency(link_with: operators_lib, dependencies: cache_dep)
