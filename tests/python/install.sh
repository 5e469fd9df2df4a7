#!/usr/bin/env bash
# Builds the wheel from a build's objects, and installs it in an environment that has PyTorch.
set -euo pipefail

(($# == 3)) || {
  echo "usage: $0 BUILD_DIR PYTHON ENVIRONMENT" >&2
  exit 2
}
build=$(realpath "$1") python=$2 environment=$3
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# Beside the build, so that the relative paths of its commands stay the same.
copy=$(mktemp -d "$build-wheel-XXXXXX")
trap 'wait; rm -rf "$copy"' EXIT

# PyPI's PyTorch brings gigabytes of CUDA's libraries.
release=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
"$python" "$root/packaging/conda_forge.py" "$environment" "python $release.*" pip 'pytorch 2.13.* cpu_generic*' &
installer=$!

cp -a "$build"/{.ninja_deps,.ninja_log,build.ninja,meson-private,packaging,src} "$copy"
[[ ! -d $build/subprojects ]] || cp -a "$build/subprojects" "$copy"
MESON=$(command -v meson) "$python" -m pip wheel --quiet --no-build-isolation --no-deps \
  --config-settings=build-dir="$copy" --config-settings=setup-args=-Dpython="$python" \
  --wheel-dir "$copy/dist" "$root"

wait "$installer"
install() { "$environment/bin/python" -m pip install --quiet --root-user-action=ignore "$@"; }
install --force-reinstall --no-deps "$copy"/dist/*.whl
install --no-compile --requirement "$root/tests/python/requirements.txt"
