idle_backend = shared_module(
  'idle_backend', 'idle_backend.cpp',
  dependencies: fusile_matcher_dep, gnu_symbol_visibility: 'hidden',
  override_options: test_options, build_by_default: false,
)

test('cli', executable(
  'test_cli', 'chips_test.cpp', 'command_test.cpp', 'files_test.cpp',
  cpp_args: [
    '-DFUSILE_COMMAND="@0@"'.format(fusile_exe.full_path()),
    '-DFUSILE_EXAMPLE_PLUGIN="@0@"'.format(example_plugin.full_path()),
    '-DFUSILE_IDLE_BACKEND="@0@"'.format(idle_backend.full_path()),
  ],
  dependencies: [test_dep, protozero_dep, dependency('nlohmann_json')],
  override_options: test_options + ['unity=on'],
  build_by_default: false,
), depends: [fusile_exe, example_plugin, idle_backend], timeout: 120)
