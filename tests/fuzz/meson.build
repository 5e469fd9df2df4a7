fuzz_options = ['unity=on', 'unity_size=16']
seed_sources = files('seeds.cpp', '../ops/node_text.cpp', '../ops/samples.cpp')
# The rest of the compiler would take minutes to build.
switch_reader_dep = declare_dependency(
  sources: files('../../src/compile/spelling.cpp', '../../src/compile/switch_file.cpp'), link_with: json_lib,
  dependencies: [files_dep, memory_dep],
)

# Nothing links these. They are compiled so that they are linted, and cannot rot.
fuzzer_parts = static_library(
  'fuzzer_parts', 'entry.cpp', 'mutate.cpp', 'write_seeds.cpp',
  cpp_args: ['-DFUSILE_READER=read_onnx', '-DFUSILE_MUTATOR=of_message'],
  dependencies: [fusile_matcher_dep, protozero_dep],
  override_options: test_options + fuzz_options, build_by_default: false,
)

test('fuzz', executable(
  'test_fuzz', 'replay_test.cpp', seed_sources,
  'readers.cpp', 'csv.cpp', 'npy.cpp', 'onnx.cpp', 'program.cpp', 'switch.cpp',
  cpp_args: '-DFUSILE_FUZZ="@0@"'.format(meson.current_source_dir()),
  dependencies: [test_dep, switch_reader_dep, runtime_dep, onnx_dep, protozero_dep, flatbuffers_dep],
  override_options: test_options + fuzz_options, build_by_default: false,
), depends: fuzzer_parts)

# `./dev fuzz` configures a build with this flag.
if '-fsanitize=fuzzer-no-link' not in get_option('cpp_args')
  subdir_done()
endif

executable(
  'write_seeds', 'write_seeds.cpp', seed_sources,
  cpp_args: '-O0', include_directories: include_directories('..'),
  dependencies: [onnx_dep, protozero_dep, flatbuffers_dep],
  override_options: fuzz_options, build_by_default: false,
)

# Built apart and without coverage, which would only distract from the readers'.
mutate_lib = static_library(
  'mutate', 'mutate.cpp',
  cpp_args: '-fno-sanitize=all', dependencies: [fusile_matcher_dep, protozero_dep],
  build_by_default: false,
)

foreach reader, needs : {
  'csv': {'dependencies': memory_dep},
  'npy': {'dependencies': onnx_dep},
  'onnx': {'dependencies': onnx_dep, 'mutator': 'of_message'},
  'program': {'dependencies': runtime_dep, 'mutator': 'of_program'},
  'switch': {'dependencies': switch_reader_dep},
  'tflite': {'dependencies': onnx_dep, 'source': 'onnx.cpp'},
}
  defines = ['-DFUSILE_READER=read_' + reader]
  if 'mutator' in needs
    defines += '-DFUSILE_MUTATOR=' + needs['mutator']
  endif
  executable(
    'fuzz_' + reader, needs.get('source', reader + '.cpp'), 'entry.cpp', 'readers.cpp',
    cpp_args: defines,
    link_args: '-fsanitize=fuzzer', link_with: mutate_lib, dependencies: needs['dependencies'],
    override_options: fuzz_options, build_by_default: false,
  )
endforeach
