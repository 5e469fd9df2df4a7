project(
  'fusile', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20', 'debug=false', 'optimization=2', 'warning_level=3', 'pkgconfig.relocatable=true',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-missing-field-initializers',
  language: 'cpp',
)
if cpp.get_id() == 'gcc'
  # GCC 12 reports overruns that cannot happen when it inlines small_vector and string copies.
  add_project_arguments(
    '-Wno-stringop-overread', '-Wno-stringop-overflow', '-Wno-array-bounds', '-Wno-restrict',
    '-Wno-maybe-uninitialized',
    language: 'cpp',
  )
endif

# Header-only packages without a pkg-config file: the system's copy, or else the wrap.
header_only = {}
foreach name, header : {
  'boost': 'boost/hana/map.hpp',
  'range-v3': 'range/v3/version.hpp',
}
  header_only += {name: cpp.has_header(header) ? declare_dependency() : dependency(name)}
endforeach

# Graphs and patterns, which need no library.
fusile_matcher_dep = declare_dependency(
  include_directories: include_directories('include'),
  dependencies: [header_only['boost'], header_only['range-v3']],
)
meson.override_dependency('fusile-matcher', fusile_matcher_dep)

if not get_option('compiler')
  if not meson.is_subproject()
    subdir('packaging')
  endif
  subdir_done()
endif

subdir('src')

# All of the library.
fusile_dep = declare_dependency(dependencies: [operators_dep, onnx_dep, report_dep])
meson.override_dependency('fusile', fusile_dep)

fusile_exe = executable(
  'fusile', cli_sources,
  dependencies: cli_dep, override_options: cli_options,
  build_by_default: not meson.is_subproject(), install: not meson.is_subproject(),
)

if not meson.is_subproject()
  subdir('packaging')
  subdir('examples')
  subdir('tests')
  subdir('bench')
endif
