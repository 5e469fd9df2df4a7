#!/usr/bin/env bash
# Uses fusile in each way, and follows the tutorial, outside the checkout. As a subproject it builds
# only the matcher, and pip builds nothing, unless --whole is given: that takes minutes.
set -euo pipefail

(($# >= 2)) || {
  echo "usage: $0 BUILD_DIR WHEEL_ENVIRONMENT [--whole]" >&2
  exit 2
}
build=$(realpath "$1")
environment=$(realpath "$2")
whole=$([[ ${3:-} == --whole ]] && echo true || echo false)
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(realpath "$here/../..")
work=$(mktemp -d)
exec 3>&1
trap '(($? == 0)) || cat "$work/log" >&3; wait; rm -rf "$work"' EXIT
cp -r "$here"/. "$work"
cd "$work"

step() {
  echo "install: $1"
  shift
  # Within an `if` or before `||`, only a function's last command could fail it.
  "$@" >log 2>&1
}

install_it() {
  meson install -C "$build" --no-rebuild --destdir "$work/staged"
  prefix=$(dirname "$(dirname "$(find "$work/staged" -path '*/bin/fusile')")")
  PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name fusile-matcher.pc)")
  export PKG_CONFIG_PATH
  "$prefix/bin/fusile" targets
}

compile_with() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  c++ -std=c++20 "${@:2}" "${flags[@]}" -o program
}

through_pkg_config() {
  # Two units with every header show that no header defines anything twice.
  (cd "$prefix/include" && find fusile -name '*.hpp' -not -path '*/detail/*' \
    -not -name pattern_benchmark.hpp -printf '#include <%p>\n' | sort) >everything.hpp
  echo '#include "everything.hpp"' >everything.cpp
  compile_with fusile -include everything.hpp whole.cpp everything.cpp
  ./program
  compile_with fusile-runtime "$root/examples/run_program.cpp"
  ./program "$root/tests/runtime/fixtures/v1_cpu.fusile"
  [[ -z $(pkg-config --libs fusile-matcher) ]]
}

with_precompiled_header() {
  local flags
  read -ra flags < <(pkg-config --cflags fusile)
  mkdir -p pch/fusile
  c++ -std=c++20 "${flags[@]}" -x c++-header -o pch/fusile/precompiled.hpp.gch \
    "$(pkg-config --variable=headers fusile-matcher)/fusile/precompiled.hpp"
  compile_with fusile -Ipch -Werror=invalid-pch -include fusile/precompiled.hpp "$root/examples/first_pattern.cpp"
  ./program
}

from_the_build() {
  PKG_CONFIG_PATH=$build/meson-uninstalled compile_with fusile whole.cpp
  ./program
}

through_cmake() {
  cmake -S cmake -B cmake/build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  cmake --build cmake/build
  cmake/build/whole
  cmake/build/matcher
  cmake/build/c_api
}

through_fetch_content() {
  cmake -S fetch -B fetch/build -G Ninja -DURL="file://$root" -DCOMMIT="$(git -C "$root" rev-parse HEAD)"
  cmake --build fetch/build
  fetch/build/matcher
}

through_pip() {
  python3 -m venv venv
  venv/bin/pip install "git+file://$root"
  venv/bin/python -c 'import fusile, sys; print(fusile.Session(sys.argv[1]).inputs)' "$root/examples/c/model.onnx"
}

# Its arguments are the lines of the wrap.
as_subproject() {
  rm -rf meson/build meson/subprojects/fusile*
  mkdir -p meson/subprojects
  cp whole.cpp matcher.cpp meson
  printf '%s\n' "$@" >meson/subprojects/fusile.wrap
  meson setup meson/build meson -Dwhole="$whole"
  meson compile -C meson/build
  meson/build/user
}

from_archive() {
  git clone -q "$root" source
  meson setup source/build source -Dcompiler=false
  meson dist -C source/build --no-tests
  local archive
  archive=$(ls "$work"/source/build/meson-dist/*.tar.xz)
  as_subproject '[wrap-file]' "directory = $(basename "$archive" .tar.xz)" \
    "source_url = file://$archive" "source_filename = fusile.tar.xz" \
    "source_hash = $(cut -d' ' -f1 "$archive.sha256sum")"
}

finish_tutorial() { wait "$tutorial" || ! cat tutorial.log; }

step "meson install" install_it
# The other steps keep only one core busy.
python3 -B "$root/tools/run_tutorial.py" "$environment" >tutorial.log 2>&1 &
tutorial=$!
step "pkg-config" through_pkg_config
step "pkg-config, with a precompiled header" with_precompiled_header
step "pkg-config, uninstalled" from_the_build
step "CMake" through_cmake
step "CMake's FetchContent" through_fetch_content
step "a subproject from git" as_subproject '[wrap-git]' "url = file://$root" "revision = $(git -C "$root" rev-parse HEAD)"
step "a subproject from meson dist" from_archive
if $whole; then step "pip, from git" through_pip; fi
step "the tutorial" finish_tutorial
