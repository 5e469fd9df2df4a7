benchmark_dep = dependency('benchmark', required: get_option('benchmarks'))

# MLIR has no pkg-config file, and its CMake files would have every LLVM target installed.
mlir_dep = dependency('', required: false)
llvm_config = find_program('llvm-config-19', required: get_option('mlir'))
if llvm_config.found()
  llvm_include = run_command(llvm_config, '--includedir', check: true).stdout().strip()
  llvm_lib = run_command(llvm_config, '--libdir', check: true).stdout().strip()
  if cpp.has_header('mlir/IR/Operation.h', args: ['-isystem', llvm_include],
                    required: get_option('mlir'))
    mlir_dep = declare_dependency(
      compile_args: ['-isystem' + llvm_include, '-DFUSILE_WITH_MLIR'],
      link_args: ['-L' + llvm_lib, '-Wl,-rpath,' + llvm_lib, '-lMLIR', '-lLLVM'],
    )
  endif
endif

examples_dep = declare_dependency(
  include_directories: include_directories('.'), dependencies: fusile_matcher_dep,
)

if get_option('tests').disabled()
  subdir_done()
endif

examples = {'pointer_ir': {'source': 'pointer_ir/main.cpp', 'needs': []}}
if get_option('compiler')
  examples += {'first_pattern': {'source': 'first_pattern.cpp', 'needs': ops_dep}}
  examples += {'pointer_ir_plan': {'source': 'pointer_ir/plan.cpp', 'needs': fusile_dep}}
  subdir('c_backend')
  examples += {'decoding': {'source': 'decoding/main.cpp', 'needs': fusile_dep}}
  examples += {'gpu': {'source': 'gpu.cpp', 'needs': fusile_dep}}
  examples += {'own_pass': {'source': 'own_pass.cpp', 'needs': fusile_dep}}
  examples += {'new_chip': {'source': 'new_chip.cpp', 'needs': fusile_dep}}
  examples += {'three_levels': {'source': 'three_levels.cpp', 'needs': fusile_dep}}
  examples += {'new_operator': {'source': 'new_operator/main.cpp', 'needs': fusile_dep}}
  examples += {'encoded_weights': {
    'source': 'encoded_weights/main.cpp', 'needs': fusile_dep,
    'arguments': files('encoded_weights/model.tflite'),
  }}
  examples += {'run_program': {
    'source': 'run_program.cpp', 'needs': runtime_dep,
    'arguments': files('../tests/runtime/fixtures/v1_cpu.fusile'),
  }}
  command_stream_exe = executable(
    'example_command_stream', 'command_stream.cpp',
    dependencies: fusile_dep, override_options: ['optimization=0'], build_by_default: false,
  )
  example_plugin = shared_module(
    'example_plugin', 'plugin/plugin.cpp',
    dependencies: fusile_dep, gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=0'], build_by_default: false,
  )
  examples += {'manual': {
    'source': [
      'manual/main.cpp', 'manual/model.cpp', 'manual/planning.cpp', 'manual/running.cpp',
      'manual/patterns.cpp',
    ],
    'needs': fusile_dep, 'arguments': example_plugin, 'options': ['unity=on', 'unity_size=8'],
  }}
  add_languages('c', native: false)
  example_model = files('c/model.onnx')
  test('c_example', executable(
    'example_c', 'c/main.c', dependencies: c_dep, override_options: ['c_std=c99'],
    build_by_default: false,
  ), args: [example_model, example_plugin, 'example_c.fusile'], suite: 'examples')
  if benchmark_dep.found()
    examples += {'benchmark_patterns': {
      'source': 'benchmark_patterns.cpp', 'needs': [ops_dep, benchmark_dep],
      'arguments': '--benchmark_min_time=0.01',
    }}
  endif
endif

# Each example checks its own result.
foreach name, example : examples
  test(name, executable(
    'example_' + name, example['source'],
    dependencies: [examples_dep, example['needs']], build_by_default: false,
    override_options: ['optimization=0'] + example.get('options', []),
  ), args: example.get('arguments', []), suite: 'examples')
endforeach
