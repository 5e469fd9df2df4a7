# Their entry points have another type than fusile's, as another release's would.
stale_args = sanitized ? '-fno-sanitize=function' : []
stale_plugins = []
foreach name : ['no_plugin', 'old_plugin', 'foreign_plugin']
  stale_plugins += shared_module(
    name, 'stale/plugin.cpp',
    cpp_args: ['-D' + name.to_upper(), stale_args], dependencies: fusile_matcher_dep,
    build_by_default: false,
  )
endforeach

test('runtime', executable(
  'test_runtime', 'cache_test.cpp', 'operator_test.cpp', 'program_file_test.cpp',
  cpp_args: [
    '-DFUSILE_FIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
    '-DFUSILE_PLUGIN_PATH="@0@"'.format(example_plugin.full_path()),
    '-DFUSILE_STALE_PLUGINS="@0@"'.format(meson.current_build_dir()),
  ],
  dependencies: [test_dep, test_support_dep, examples_dep, fusile_dep, protozero_dep],
  override_options: test_options + ['unity=on'], build_by_default: false,
), depends: [example_plugin, stale_plugins], timeout: 300)
