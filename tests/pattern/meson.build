test('pattern', executable(
  'test_pattern',
  'operators.cpp', 'oracle.cpp', 'oracle_values.cpp', 'property_test.cpp', 'rewrite_test.cpp',
  'scope_property_test.cpp', 'scope_test.cpp',
  dependencies: test_dep, build_by_default: false,
  # As one unit, the engine is compiled once.
  override_options: test_options + ['unity=on', 'unity_size=8'],
), timeout: 90)

# As LLVM's users build.
test('without_exceptions', executable(
  'test_without_exceptions', '../../examples/pointer_ir/main.cpp',
  dependencies: examples_dep, build_by_default: false,
  override_options: test_options + ['cpp_eh=none', 'cpp_rtti=false'],
), suite: 'compilers')

# The cases are compiled outside Meson, so they need the system's Boost.
if on_system['boost']
  foreach name : ['g++', 'clang++-19']
    compiler = find_program(name, required: false)
    if compiler.found()
      test('mistakes under ' + name, find_program('check_mistakes.py'),
           args: compiler.full_path(), timeout: 180, suite: 'compilers')
    endif
  endforeach
endif
