subdir('patterns')

# What compare.py holds the runtimes against.
executable(
  'bench_machine', 'machine.cpp',
  cpp_args: cpp.get_supported_arguments('-march=native', '-ffp-contract=fast'),
  build_by_default: false,
)

executable('bench_decoding', 'decoding.cpp', dependencies: fusile_dep, build_by_default: false)
executable('bench_shapes', 'shapes.cpp', dependencies: fusile_dep, build_by_default: false)

executable(
  'bench_calls', 'calls.cpp',
  dependencies: [fusile_dep, dependency('fmt')], build_by_default: false,
)

executable('bench_optimize', 'optimize.cpp', dependencies: [onnx_dep, rules_dep], build_by_default: false)
