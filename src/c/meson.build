c_exports = meson.current_source_dir() / 'exports.map'

# The C API. Its own functions are all that it exports, so it cannot clash with the host's libraries.
c_lib = shared_library(
  'fusile_c', 'context.cpp', 'operators.cpp', 'programs.cpp', 'surveys.cpp',
  dependencies: [driver_dep, operators_dep],
  link_args: '-Wl,--version-script=' + c_exports, link_depends: c_exports,
  override_options: ['optimization=1', 'unity=on', 'unity_size=8'], soversion: 1,
  build_by_default: not meson.is_subproject(), install: not meson.is_subproject(),
)

c_dep = declare_dependency(link_with: c_lib, include_directories: include_directories('../../include'))
meson.override_dependency('fusile-c', c_dep)

if not meson.is_subproject()
  install_headers('../../include/fusile.h')
  import('pkgconfig').generate(
    name: 'fusile-c', description: 'The C API of fusile', libraries: ['-L${library}', '-lfusile_c'],
    subdirs: [], extra_cflags: '-I${headers}',
    variables: ['headers=${includedir}', 'library=${libdir}'],
    uninstalled_variables: ['headers=${srcdir}/include', 'library=${prefix}/src/c'],
  )
endif
