if get_option('compiler')
  test('testing', executable(
    'test_testing', 'adapter_laws_test.cpp', 'planted_rules.cpp', 'rule_checker_test.cpp',
    benchmark_dep.found() ? 'pattern_benchmark_test.cpp' : [],
    dependencies: [test_dep, examples_dep, ops_dep, benchmark_dep],
    override_options: test_options + ['unity=on', 'unity_size=8'], build_by_default: false,
  ), timeout: 120)
endif
