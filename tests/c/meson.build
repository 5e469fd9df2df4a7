test('c', executable(
  'test_c', 'api_test.c', dependencies: c_dep, override_options: ['c_std=c99'], build_by_default: false,
), args: [example_model, example_plugin])

test('c_exports', find_program('check_exports.sh'), args: [c_lib, files('../../include/fusile.h')])
