#!/bin/bash
# Installs a static build, moves the install, and builds programs against it, with CMake and pkg-config.
# Usage: test_static_install.sh SOURCE BUILD LIBDIR, with CC, CFLAGS and the place of Jansson as in
# that build.
# shellcheck source=tests/sdk/moved_install.sh
. "$(dirname "$0")/moved_install.sh"
[[ -z $(find "$lib" -name 'librmsnorm*.so*' -o -name rmsnorm-cpu.so -o -name rmsnorm-reference.so) ]]

# link OUTPUT MODULE ARGUMENT...: builds a program with the flags of a pkg-config module.
link() {
    local module_flags
    read -ra module_flags < <(pkg-config --cflags --libs "$2")
    "$CC" "${flags[@]}" "${@:3}" "${module_flags[@]}" -o "$1"
}

cp -r "$source/tests/sdk/application" "$prefix/share/rmsnorm/example" .
for project in application example; do
    cmake -S $project -B $project/build >/dev/null
    cmake --build $project/build >/dev/null
done

# A program may use the names that the libraries use inside.
echo 'int append, run_call, system_getenv, cpu_entry, format_text, draw_inputs;' >names.c
link linked rmsnorm-check application/main.c names.c
link alone rmsnorm -static "$source/examples/normalize.c" 2>warnings || { cat warnings && exit 1; }
[[ $(readelf -d alone) != *NEEDED* ]]
if [[ -e $lib/librmsnorm_io.a ]]; then
    printf '#include <rmsnorm/model.h>\nint main(void) { rms_model *m; return !rms_model_open(".", &m); }\n' >files.c
    link files rmsnorm-io files.c names.c
    ./files
    echo 'target_link_libraries(application PRIVATE rmsnorm::io -Wl,--undefined=rms_model_open)' >>application/CMakeLists.txt
    cmake --build application/build >/dev/null
fi

# The programs need nothing of the install.
rm -r "$prefix"
[[ $(./alone) == "0.365148 0.730297 1.09545 1.46059"* ]]
./linked reference
application/build/application reference

# They still load plugins, but not from their own folder.
RMSNORM_PLUGIN_PATH=$scratch/example/build ./linked example
cp example/build/rmsnorm-example.so .
said=$(./linked example) && exit 1
[[ $said == *'the backends are auto, cpu, reference;'* ]]
