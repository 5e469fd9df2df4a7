test('memory', executable(
  'test_memory', 'buffer_csv_test.cpp', 'constrained_test.cpp', 'packing_test.cpp',
  dependencies: [test_dep, memory_dep], override_options: test_options, build_by_default: false,
))
