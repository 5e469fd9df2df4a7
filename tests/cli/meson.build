test('cli', executable(
  'test_cli', 'command_test.cpp', 'files_test.cpp',
  cpp_args: '-DFUSILE_COMMAND="@0@"'.format(fusile_exe.full_path()),
  dependencies: [test_dep, protozero_dep, dependency('nlohmann_json')],
  override_options: test_options + ['unity=on'],
  build_by_default: false,
), depends: fusile_exe)
