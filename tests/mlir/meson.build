if mlir_dep.found()
  test('mlir', executable(
    'test_mlir', 'adapter_test.cpp',
    dependencies: [test_dep, examples_dep, mlir_dep], override_options: test_options,
    build_by_default: false,
  ))
endif
