z3_dep = dependency('z3', required: get_option('z3'))
if z3_dep.found()
  z3_dep = declare_dependency(dependencies: z3_dep, compile_args: '-DFUSILE_WITH_Z3')
endif

if get_option('compiler')
  test('testing', executable(
    'test_testing',
    'adapter_laws_test.cpp', 'planted_rules.cpp', 'rule_checker_test.cpp', 'rule_prover_test.cpp',
    benchmark_dep.found() ? 'pattern_benchmark_test.cpp' : [],
    dependencies: [test_dep, examples_dep, ops_dep, benchmark_dep, z3_dep],
    override_options: test_options + ['unity=on', 'unity_size=8'], build_by_default: false,
  ), timeout: 120)
  if z3_dep.found()
    test('check_rules', executable(
      'example_check_rules', '../../examples/check_rules.cpp',
      dependencies: [examples_dep, ops_dep, z3_dep],
      override_options: test_options, build_by_default: false,
    ), suite: 'examples')
  endif
endif
