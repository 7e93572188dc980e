#!/bin/bash
# Builds a program whose project takes ours in with FetchContent. Usage: test_subproject.sh SOURCE
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
source=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset RMSNORM_PLUGIN_PATH RMSNORM_BACKEND

configure() {
    cmake -S "$source/tests/sdk/parent" -DRMSNORM_{CUDA,OPENCL}=OFF -DRMSNORM_CPU_ISAS=portable \
        --no-warn-unused-cli -B "$@"
}
settings() { grep -E '^(CMAKE|BUILD)_[A-Z_]*:(BOOL|STRING|PATH)' "$1/CMakeCache.txt"; }

configure alone >/dev/null
configure both -DSOURCE="$source" >/dev/null
diff <(settings alone) <(settings both)
[[ ! -e both/compile_commands.json ]]
cmake --build both --target application --parallel 2 >/dev/null
[[ $(both/application) == "0.365148 0.730297 1.09545 1.46059"* ]]

# A static build, here with OpenMP, needs no other file of ours. The parent may also install it.
configure static -DSOURCE="$source" -DRMSNORM_STATIC=ON -DRMSNORM_TOOLS=OFF -DCMAKE_BUILD_TYPE=None >/dev/null
cmake --build static --parallel 2 >/dev/null
CC=${CC:-cc} "$source/tests/sdk/test_static_install.sh" "$source" "$scratch/static" lib
mv static/application alone/
rm -r static
[[ $(alone/application) == "0.365148 0.730297 1.09545 1.46059"* ]]

# An instruction set that the build leaves out gets a clear message.
if grep -qw avx2 /proc/cpuinfo; then
    said=$(RMSNORM_CPU_ISA=avx2 both/application 2>&1) && exit 1
    [[ $said == *'leaves those kernels out'*-DRMSNORM_CPU_ISAS=all* ]]
fi
said=$(configure both '-DRMSNORM_CPU_ISAS=portable;mmx' 2>&1) && exit 1
[[ $said == *'Give one or more of: all,'* ]]

# What is missing is named, with a way round it that works.
export PKG_CONFIG_LIBDIR=$scratch/nothing PKG_CONFIG_PATH=
said=$(configure bare -DSOURCE="$source" 2>&1) && exit 1
[[ $said == *libjansson-dev*-DRMSNORM_TOOLS=OFF* ]]
configure bare -DRMSNORM_TOOLS=OFF >/dev/null
said=$(configure serial -DSOURCE="$source" -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON 2>&1) && exit 1
[[ $said == *libomp-dev*-DRMSNORM_OPENMP=OFF* ]]
configure serial -DRMSNORM_OPENMP=OFF -DRMSNORM_TOOLS=OFF >/dev/null
