files_lib = static_library(
  'fusile_support', 'guard.cpp', 'input.cpp', 'output.cpp', 'pages.cpp', 'typed_text.cpp',
  dependencies: fusile_matcher_dep, override_options: ['optimization=1', 'unity=on', 'unity_size=8'], pic: true,
)

# The JSON library is slow to compile, and this file seldom changes.
json_lib = static_library(
  'fusile_json', 'json.cpp',
  dependencies: [fusile_matcher_dep, dependency('nlohmann_json')],
  override_options: ['optimization=g'], pic: true,
)

files_dep = declare_dependency(link_with: files_lib, dependencies: fusile_matcher_dep)
