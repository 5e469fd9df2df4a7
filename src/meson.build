xxhash_dep = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)

# Each folder is a library of its own, so that a test links, and waits for, only what it needs.
# Their files are joined, because the headers cost more to compile than most of the files do.
subdir('support')
subdir('ops')
subdir('program')
subdir('tflite')
subdir('onnx')
subdir('rules')
subdir('legalize')
subdir('tiling')
subdir('fusion')
subdir('memory')
subdir('emit')
subdir('backend')
subdir('runtime')
subdir('compile')
subdir('report')
subdir('driver')
subdir('c')
subdir('cli')
subdir('demo')

has_python = get_option('python') != '' and not meson.is_subproject()
if has_python
  python = import('python').find_installation(get_option('python'), pure: false)
  python_package = python.get_install_dir() / 'fusile'
endif
has_provider = has_python or get_option('onnxruntime') != ''
if has_provider
  subdir('provider')
endif
