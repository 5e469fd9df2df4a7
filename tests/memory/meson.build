test('memory', executable(
  'test_memory', 'packing_test.cpp',
  dependencies: [test_dep, memory_dep], override_options: test_options, build_by_default: false,
))
