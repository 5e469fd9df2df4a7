nanobind = run_command(
  python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true,
).stdout().strip()
nanobind_headers_dep = declare_dependency(
  compile_args: [
    '-isystem' + nanobind / 'include', '-isystem' + nanobind / 'ext/robin_map/include',
    '-DNB_COMPACT_ASSERTIONS',
  ],
  dependencies: python.dependency().as_system(),
)
nanobind_lib = static_library(
  'nanobind', nanobind / 'src/nb_combined.cpp',
  dependencies: nanobind_headers_dep, cpp_args: ['-DNDEBUG', '-fno-strict-aliasing', '-w'],
  gnu_symbol_visibility: 'hidden', override_options: ['optimization=1'], pic: true,
)

in_package = {'install': true, 'install_dir': python_package, 'install_tag': 'python-runtime'}

native_module = python.extension_module(
  '_native', 'arrays.cpp', 'job.cpp', 'module.cpp',
  dependencies: [driver_dep, nanobind_headers_dep], link_with: nanobind_lib,
  link_args: loaded_link_args + [beside_itself], gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1', 'unity=on', 'unity_size=8'], kwargs: in_package,
)

packaged_command = executable(
  'fusile-command', objects: fusile_exe.extract_all_objects(recursive: false),
  dependencies: cli_dep, link_args: beside_itself, link_language: 'cpp', kwargs: in_package,
)

package_targets = [native_module, packaged_command, provider_module]

# From its wrap, Highway is linked in.
if highway_dep.type_name() != 'internal'
  package_targets += import('fs').copyfile(
    highway_dep.get_variable('libdir') / 'libhwy.so.' + highway_dep.version().split('.')[0],
    kwargs: in_package,
  )
endif

# With these and the headers, the wheel is all that a toolchain of one's own needs of fusile.
foreach archive : [runtime_archive, compiler_archive]
  package_targets += custom_target(
    input: archive, output: '@PLAINNAME@', command: ['cp', '@INPUT@', '@OUTPUT@'], kwargs: in_package,
  )
endforeach
configure_file(
  input: 'fusile.pc.in', output: 'fusile.pc', kwargs: in_package,
  configuration: {'VERSION': meson.project_version(), 'FLAGS': precompiled_engine},
)

install_subdir(
  'fusile', install_dir: python.get_install_dir(), exclude_directories: '__pycache__',
  install_tag: 'python-runtime',
)
install_subdir('../../include', install_dir: python_package, install_tag: 'python-runtime')
