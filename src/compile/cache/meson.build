cache_lib = static_library(
  'fusile_cache', 'cache.cpp', 'key.cpp', 'loaded_code.cpp', 'plugin.cpp',
  cpp_args: '-DFUSILE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: fusile_matcher_dep, override_options: ['optimization=g', 'unity=on', 'unity_size=8'],
  pic: true,
)

cache_dep = declare_dependency(
  link_with: cache_lib,
  dependencies: [compile_dep, runtime_dep, cpp.find_library('dl', required: false)],
)
