#!/bin/bash
# The start of both install tests, which source it with their arguments: SOURCE BUILD LIBDIR. It installs
# the build into a temporary folder, moves that install, and points CMake and pkg-config to it.
# shellcheck disable=SC2034 # the tests use the variables that this sets
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
source=$1 build=$2 libdir=$3
read -ra flags <<<"${CFLAGS:-}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv first moved
prefix=$scratch/moved lib=$scratch/moved/$libdir
export PKG_CONFIG_PATH=$lib/pkgconfig:${PKG_CONFIG_PATH:-} CMAKE_PREFIX_PATH=$prefix
unset RMSNORM_PLUGIN_PATH RMSNORM_BACKEND
