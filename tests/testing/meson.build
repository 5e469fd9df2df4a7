if get_option('compiler')
  test('testing', executable(
    'test_testing', 'adapter_laws_test.cpp', 'rule_checker_test.cpp',
    dependencies: [test_dep, examples_dep, ops_dep], override_options: test_options + ['unity=on'],
    build_by_default: false,
  ))
endif
