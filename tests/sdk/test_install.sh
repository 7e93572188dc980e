#!/bin/bash
# Installs, moves the install, and builds against it outside the tree, with CMake and pkg-config.
# Usage: test_install.sh SOURCE BUILD LIBDIR, with CC and CFLAGS as in that build.
# shellcheck source=tests/sdk/moved_install.sh
. "$(dirname "$0")/moved_install.sh"

# Nothing points back, only products are installed, and the soname has a version.
if grep -rF -e "$source/" -e "$build/" -e "$scratch/first" "$lib/cmake" "$lib/pkgconfig"; then
    exit 1
fi
for plugin in "$lib"/rmsnorm-*.so; do
    [[ $plugin =~ -(cpu|cuda|openblas|opencl|reference)\.so$ ]]
done
[[ $(readelf -d "$lib/librmsnorm.so") == *'[librmsnorm.so.0]'* ]]

# Each header compiles alone, twice over, as C11 and as C++.
strict=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror -I"$prefix/include")
for path in "$prefix"/include/rmsnorm/*.h; do
    header=${path##*/}
    if [[ $header == dlpack.h ]] && ! "$CC" -E -include dlpack/dlpack.h -xc /dev/null >/dev/null; then
        continue
    fi
    printf '#include <rmsnorm/%s>\n' "$header" "$header" >alone
    "$CC" -std=c11 "${strict[@]}" -xc alone
    "$CC" -std=c++11 "${strict[@]}" -xc++ alone
done

# 0.2.0's name for the gate's SiLU still compiles, but no use of it is silent, even with no flags.
printf '#include <rmsnorm/rmsnorm.h>\nrms_forward_args args = {.activation = RMS_SILU};\n' >trap.c
[[ $("$CC" -fsyntax-only -I"$prefix/include" trap.c 2>&1) == *warning*RMS_ACTIVATION_SILU* ]]

cp -r "$source/tests/sdk/application" "$source/plugins/openblas" "$prefix"/share/rmsnorm/{example,opencl} .
projects=(application example)
[[ ! -e $lib/rmsnorm-openblas.so ]] || projects+=(openblas)
[[ ! -e $lib/rmsnorm-opencl.so ]] || projects+=(opencl)
for project in "${projects[@]}"; do
    cmake -S "$project" -B "$project/build" >/dev/null
    cmake --build "$project/build" >/dev/null
done
RMSNORM_PLUGIN_PATH=$scratch/example/build application/build/application example
[[ ! -d openblas/build ]] || application/build/application openblas/build/rmsnorm-openblas.so
[[ ! -d opencl/build ]] || "$prefix/bin/rmsnorm" conform --quick opencl/build/rmsnorm-opencl.so:0

read -ra plugin_flags < <(pkg-config --cflags --libs rmsnorm-plugin)
"$CC" -O2 -shared -fPIC "${plugin_flags[@]}" example/example.c -lm -o rmsnorm-example.so
[[ $(readelf -d rmsnorm-example.so) != *librmsnorm* ]]
read -ra application_flags < <(pkg-config --cflags --libs rmsnorm-check)
"$CC" "${flags[@]}" application/main.c "${application_flags[@]}" -o linked
LD_LIBRARY_PATH=$lib ./linked ./rmsnorm-example.so

# The example plugin and examples/normalize.c are C++ too.
as_cxx=(-std=c++17 -O2 -Wall -Wextra -Wpedantic -Wshadow -Werror -xc++)
"$CC" "${as_cxx[@]}" -shared -fPIC "${plugin_flags[@]}" example/example.c -lm -o cxx-plugin.so
"$CC" "${as_cxx[@]}" "${flags[@]}" "$source/examples/normalize.c" "${application_flags[@]}" -lstdc++ -o cxx
[[ $(RMSNORM_BACKEND=./cxx-plugin.so LD_LIBRARY_PATH=$lib ./cxx) == "0.365148 0.730297 1.09545 "* ]]
diff -r -x target -x Cargo.lock "$source/plugins/rust" "$prefix/share/rmsnorm/rust"

[[ -e $prefix/bin/rmsnorm ]] || exit 0
read -ra application_flags < <(pkg-config --cflags --libs rmsnorm-io)
for example in "$source"/examples/*.c; do
    "$CC" "${flags[@]}" "$example" "${application_flags[@]}" -o shown
    LD_LIBRARY_PATH=$lib ./shown
done
cp rmsnorm-example.so "$(pkg-config --variable=plugindir rmsnorm-plugin)"
"$prefix/bin/rmsnorm" conform example
