if get_option('onnxruntime') != ''
  onnxruntime_headers = get_option('onnxruntime')
else
  # Its wheels have no headers. This is the oldest release that the provider works with.
  run_command(
    python, files('../../packaging/conda_forge.py'), '--headers',
    meson.current_build_dir() / 'onnxruntime', 'onnxruntime-cpp ==1.24.2 hc421db2_0_cpu',
    check: true,
  )
  onnxruntime_headers = 'onnxruntime/include/onnxruntime/core/session'
endif

provider_lib = static_library(
  'fusile_provider_core', 'claims.cpp', 'fused_node.cpp', 'provider.cpp', 'written_graph.cpp',
  include_directories: include_directories(onnxruntime_headers, is_system: true),
  dependencies: [fusile_matcher_dep, protozero_dep], cpp_args: precompiled_engine,
  override_options: ['optimization=1', 'unity=on', 'unity_size=8'], pic: true,
)

provider_dep = declare_dependency(link_with: provider_lib, dependencies: driver_dep)

# A library that others load shows them none of fusile, and stays while its threads may.
loaded_link_args = ['-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete']
# The Python package keeps all that it needs beside C++'s own libraries in its folder.
# A RUNPATH would hide the interpreter's own path, and in conda load an older libstdc++ than PyTorch's.
beside_itself = '-Wl,--disable-new-dtags,-rpath,$ORIGIN'

provider_module = shared_module(
  'fusile_provider', 'entry.cpp',
  dependencies: provider_dep, gnu_symbol_visibility: 'hidden',
  link_args: loaded_link_args + [beside_itself], override_options: ['optimization=0'],
  install: not meson.is_subproject(),
  install_dir: has_python ? python_package : get_option('libdir'),
  install_tag: has_python ? 'python-runtime' : 'runtime',
)
