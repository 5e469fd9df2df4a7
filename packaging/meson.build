# What `meson install` puts in place: the headers, two archives, and files for pkg-config and CMake.
install_subdir('../include/fusile', install_dir: get_option('includedir'))

pkgconfig = import('pkgconfig')
# Each has its folders as variables, so that the build's own files in meson-uninstalled work too.
pkgconfig.generate(
  name: 'fusile-matcher', description: 'Graphs and patterns of fusile; header-only',
  subdirs: [], extra_cflags: '-I${headers}',
  variables: 'headers=${includedir}', uninstalled_variables: 'headers=${srcdir}/include',
)

if get_option('compiler')
  # Meson 1.0 looks for one object too many in a library whose files are a multiple of its unity_size.
  runtime_archive = static_library(
    'fusile_runtime',
    link_whole: [
      runtime_lib, session_lib, simulator_lib, cuda_lib, cpu_lib, backend_lib, emit_lib, program_lib, files_lib, ops_lib,
    ],
    install: true,
  )
  compiler_archive = static_library(
    'fusile_compiler',
    link_whole: [
      driver_lib, operators_lib, cache_lib, report_lib, compile_extras_lib, compile_lib,
      json_lib, tasks_lib, placement_lib,
      stride_lib, fusion_lib, tiling_lib, legalize_lib, rules_lib, onnx_lib, tflite_lib, memory_lib,
    ] + (has_provider ? [provider_lib] : []),
    install: true,
  )
  pkgconfig.generate(
    name: 'fusile-runtime', description: 'Opens and runs programs that fusile has compiled',
    requires: ['fusile-matcher', 'libhwy'],
    libraries: ['-L${archives}', '-lfusile_runtime', '-ldl', '-pthread'], extra_cflags: '-pthread',
    variables: 'archives=${libdir}', uninstalled_variables: 'archives=${prefix}/packaging',
  )
  pkgconfig.generate(
    name: 'fusile', description: 'Fuses and tiles neural networks for accelerators',
    requires: 'fusile-runtime', libraries: ['-L${archives}', '-lfusile_compiler', '-ldl'],
    extra_cflags: precompiled_engine,
    variables: 'archives=${libdir}', uninstalled_variables: 'archives=${prefix}/packaging',
  )
endif

# The files find the prefix from their own place, so an installation can be moved.
cmake_dir = get_option('libdir') / 'cmake' / 'fusile'
install_data('fusileMatcher.cmake', install_dir: cmake_dir)
way_up = []
foreach part : cmake_dir.split('/')
  way_up += '..'
endforeach
foreach name : ['fusileConfig.cmake', 'fusileConfigVersion.cmake']
  configure_file(
    input: name + '.in', output: name, format: 'cmake@', install_dir: cmake_dir,
    configuration: {
      'VERSION': meson.project_version(),
      'WAY_UP': '/'.join(way_up),
      'PREFIX': get_option('prefix'),
      'INCLUDEDIR': get_option('includedir'),
      'LIBDIR': get_option('libdir'),
      'HAS_COMPILER': get_option('compiler') ? 'TRUE' : 'FALSE',
    },
  )
endforeach
