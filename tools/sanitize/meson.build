# Instrumenting the same inline functions in every unit would take most of an hour. So the common
# headers are precompiled, and their code is generated once, into a library that all units share.

# The first finding ends the program. ASan sees what the object-size check would.
checks = [
  '-fno-sanitize-recover=all', '-fno-sanitize=object-size',
  '-fsanitize-ignorelist=' + meson.current_source_dir() / 'unchecked.txt',
]
sections = ['-ffunction-sections', '-fdata-sections']
# Optimising instrumented code triples the time to compile it.
add_project_arguments('-O0', checks, sections, language: ['c', 'cpp'])
# The shared code refers to every library, and each program links only those that it uses.
add_project_link_arguments(
  '-Wl,--gc-sections', '-Wl,--exclude-libs,libfusile_shared_code.a', language: 'cpp',
)
add_project_link_arguments('-fsanitize-link-c++-runtime', '-lstdc++', language: 'c')

# A unit must agree with the precompiled header in these.
agreed = [
  '-O0', '-fPIC', '-pthread', '-fno-math-errno', '-D_GLIBCXX_ASSERTIONS', '-D_FILE_OFFSET_BITS=64',
]
clang = cpp.cmd_array() + agreed + checks + sections + [
  '-std=' + get_option('cpp_std'), '-fsanitize=' + get_option('b_sanitize'), '-fno-omit-frame-pointer',
]
shared_headers = custom_target(
  input: 'shared.hpp', output: 'shared.pch', depfile: 'shared.d',
  command: clang + [
    '-Wall', '-Wextra', '-Wpedantic', '-Werror', warnings,
    '-I' + meson.project_source_root() / 'include', '-fpch-instantiate-templates', '-fpch-codegen',
    '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
shared_code = custom_target(
  input: shared_headers, output: 'shared.o', command: clang + ['-c', '@INPUT@', '-o', '@OUTPUT@'],
)

sanitized_dep = declare_dependency(
  compile_args: agreed + ['-include-pch', shared_headers.full_path()],
  sources: shared_headers,
  link_with: static_library('fusile_shared_code', shared_code, link_language: 'cpp', pic: true),
)

# The vector kernels are too slow unoptimised. UBSan's checks of pointers would keep their vectors
# out of registers, and take minutes to compile; ASan still checks each load and store.
sanitized_kernel_args = ['-O1', '-fno-sanitize=null,alignment,pointer-overflow']
