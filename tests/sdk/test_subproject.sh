#!/bin/bash
# Builds a program whose project takes ours in with FetchContent. Usage: test_subproject.sh SOURCE
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
source=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset RMSNORM_PLUGIN_PATH RMSNORM_BACKEND

configure() { cmake -S "$source/tests/sdk/parent" -DRMSNORM_CUDA=OFF --no-warn-unused-cli -B "$@"; }
settings() { grep -E '^(CMAKE|BUILD)_[A-Z_]*:(BOOL|STRING|PATH)' "$1/CMakeCache.txt"; }

configure alone >/dev/null
configure both -DSOURCE="$source" >/dev/null
diff <(settings alone) <(settings both)
[[ ! -e both/compile_commands.json ]]
cmake --build both --target application --parallel 2 >/dev/null
[[ $(both/application) == "0.365148 0.730297 1.09545 1.46059"* ]]

# What is missing is named, with a way round it that works.
export PKG_CONFIG_LIBDIR=$scratch/nothing PKG_CONFIG_PATH=
said=$(configure bare -DSOURCE="$source" 2>&1) && exit 1
[[ $said == *libjansson-dev*-DRMSNORM_TOOLS=OFF* ]]
configure bare -DRMSNORM_TOOLS=OFF >/dev/null
said=$(configure serial -DSOURCE="$source" -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON 2>&1) && exit 1
[[ $said == *libomp-dev* ]]
