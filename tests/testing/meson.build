if get_option('compiler')
  test('rule_checker', executable(
    'test_rule_checker', 'rule_checker_test.cpp',
    dependencies: [test_dep, ops_dep], override_options: test_options, build_by_default: false,
  ))
endif
