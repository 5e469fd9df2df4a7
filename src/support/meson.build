files_lib = static_library(
  'fusile_support', 'guard.cpp', 'input.cpp', 'output.cpp', 'pages.cpp',
  dependencies: fusile_matcher_dep, override_options: ['optimization=1', 'unity=on', 'unity_size=8'], pic: true,
)

files_dep = declare_dependency(link_with: files_lib, dependencies: fusile_matcher_dep)
