test('pattern', executable(
  'test_pattern', 'operators.cpp', 'rewrite_test.cpp', 'scope_test.cpp',
  dependencies: test_dep, override_options: test_options, build_by_default: false,
))
