if on_system['doctest'] and not get_option('tests').disabled()
  doctest_dep = declare_dependency()
else
  doctest_dep = dependency('doctest', required: get_option('tests'))
endif
if not doctest_dep.found()
  subdir_done()
endif

# Tests are mostly templates that run once, so optimising them costs more than it saves.
test_options = ['optimization=0']
doctest_args = ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS', '-D_GLIBCXX_ASSERTIONS']
test_dep = declare_dependency(
  link_with: static_library(
    'test_main', 'main.cpp',
    dependencies: doctest_dep, override_options: test_options, build_by_default: false,
  ),
  compile_args: doctest_args,
  include_directories: include_directories('.'),
  dependencies: [doctest_dep, fusile_matcher_dep],
)

subdir('support')
subdir('graph')
subdir('memory')
subdir('pattern')
subdir('testing')
subdir('mlir')
subdir('ops')
subdir('onnx')
subdir('tflite')
subdir('rules')
subdir('legalize')
subdir('tiling')
subdir('fusion')
subdir('emit')
subdir('backend')
subdir('compile')
subdir('runtime')
subdir('fuzz')
subdir('c')
subdir('report')
subdir('cli')
subdir('install')
