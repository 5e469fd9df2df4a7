test('compile', executable(
  'test_compile',
  'differential_test.cpp', 'fault_test.cpp', 'schedule_test.cpp', 'scope_test.cpp', 'tiling_test.cpp',
  'scale_test.cpp', 'own_parts_test.cpp',
  dependencies: [test_dep, test_support_dep, resnet_dep, compile_dep],
  override_options: test_options + ['unity=on', 'unity_size=8'], build_by_default: false,
), timeout: 300)

# It fails unless the outputs with and without fusion agree. Under sanitizers, timing ResNet-50
# would take many minutes.
test('demo', demo_exe, args: sanitized ? example_model : [])

# The cases are compiled outside Meson, so they need the system's Boost.
foreach name : on_system['boost'] ? ['g++', 'clang++-19'] : []
  compiler = find_program(name, required: false)
  if compiler.found()
    test('ignored members under ' + name, find_program('../pattern/check_mistakes.py'),
         args: [compiler.full_path(), files('ignored_members.txt')], timeout: 180, suite: 'compilers')
  endif
endforeach
