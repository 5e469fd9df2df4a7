# Reading takes only the library's headers.
flatbuffers_dep = on_system['flatbuffers'] ? declare_dependency() : dependency(
  'flatbuffers',
).partial_dependency(compile_args: true, includes: true)

tflite_lib = static_library(
  'fusile_tflite',
  'elementwise.cpp', 'importer.cpp', 'layers.cpp', 'load.cpp', 'movement.cpp', 'subgraph.cpp',
  dependencies: [ops_dep, flatbuffers_dep], pic: true,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'],
)
tflite_dep = declare_dependency(link_with: tflite_lib, dependencies: [ops_dep, files_dep])
