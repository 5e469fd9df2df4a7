if not benchmark_dep.found()
  subdir_done()
endif

pattern_bench_sources = files(
  'fusile.cpp', 'hand_written.cpp', 'main.cpp', 'workload.cpp',
  'real/fusile.cpp', 'real/hand_written.cpp', 'real/models.cpp',
)
if mlir_dep.found()
  pattern_bench_sources += files(
    'dialect.cpp', 'fusile_on_mlir.cpp', 'mlir.cpp', 'mlir_drivers.cpp', 'pdl.cpp',
    'real/fusile_on_mlir.cpp', 'real/mlir.cpp',
  )
endif

executable(
  'bench_patterns', pattern_bench_sources,
  cpp_args: '-DNDEBUG',
  dependencies: [examples_dep, ops_dep, benchmark_dep, mlir_dep],
  override_options: ['optimization=2'], build_by_default: false,
)
