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
warnings = ['-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-missing-field-initializers']
add_project_arguments(warnings, language: 'cpp')
if meson.version().version_compare('>=1.4')
  # It checks each index into the standard containers, in hot loops too, unless told otherwise.
  add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif
if cpp.get_id() == 'gcc'
  # GCC 12 reports overruns that cannot happen when it inlines small_vector and string copies.
  add_project_arguments(
    '-Wno-stringop-overread', '-Wno-stringop-overflow', '-Wno-array-bounds', '-Wno-restrict',
    '-Wno-maybe-uninitialized',
    language: 'cpp',
  )
  # Collecting its garbage less often saves GCC a twentieth of its time.
  add_project_arguments('--param=ggc-min-heapsize=524288', language: 'cpp')
endif

# Packages without a pkg-config file are known by a header. Meson's options for wraps hold here too.
on_system = {}
foreach name, header : {
  'boost': 'boost/hana/map.hpp',
  'range-v3': 'range/v3/version.hpp',
  'protozero': 'protozero/pbf_reader.hpp',
  'flatbuffers': 'flatbuffers/flatbuffers.h',
  'doctest': 'doctest/doctest.h',
}
  forced = get_option('wrap_mode') == 'forcefallback' or name in get_option('force_fallback_for')
  on_system += {name: not forced and cpp.has_header(header)}
endforeach

# Graphs and patterns, which need no library.
fusile_matcher_dep = declare_dependency(
  include_directories: include_directories('include'),
  dependencies: [
    on_system['boost'] ? [] : dependency('boost'),
    on_system['range-v3'] ? [] : dependency('range-v3'),
  ],
)
sanitized = meson.get_external_property('sanitized_tests', false) and not meson.is_subproject()
if sanitized
  subdir('tools/sanitize')
  fusile_matcher_dep = declare_dependency(dependencies: [fusile_matcher_dep, sanitized_dep])
endif
meson.override_dependency('fusile-matcher', fusile_matcher_dep)

if not get_option('compiler')
  if not meson.is_subproject()
    subdir('packaging')
  endif
  subdir_done()
endif

subdir('src')

if sanitized
  # The precompiled headers declare instantiations that only this library defines.
  fusile_matcher_dep = ops_dep
endif

# All of the library.
fusile_dep = declare_dependency(dependencies: [
  has_provider ? provider_dep : [], operators_dep, onnx_dep, report_dep,
])
meson.override_dependency('fusile', fusile_dep)

fusile_exe = executable(
  'fusile', cli_sources,
  dependencies: cli_dep, override_options: cli_options,
  build_by_default: not meson.is_subproject(), install: not meson.is_subproject(),
)

if not meson.is_subproject()
  subdir('packaging')
  if has_python
    subdir('src/python')
    alias_target('python_package', package_targets)
  endif
  subdir('examples')
  subdir('tests')
  subdir('bench')
endif
