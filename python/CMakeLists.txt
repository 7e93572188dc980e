# Builds rmsnorm._native. The package's folder in a wheel is an ordinary install prefix (bin, lib,
# include, share), with this module and the Python files at its top.

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
rms_require(Python_FOUND "Python 3.10 or later with its headers (on Debian: python3-dev)"
  -DRMSNORM_PYTHON=OFF)
find_package(nanobind CONFIG QUIET)
rms_require(nanobind_FOUND "nanobind 3, which `pip install .` fetches itself" -DRMSNORM_PYTHON=OFF)

nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE
  src/module.cpp src/backends.cpp src/functions.cpp src/tables.cpp
  src/arrays/held_array.cpp
  src/call/devices.cpp src/call/keywords.cpp src/call/operands.cpp src/call/options.cpp
  src/call/outputs.cpp src/call/prepared.cpp src/call/run.cpp
  src/checking/cases.cpp src/checking/check.cpp src/checking/difference.cpp src/checking/explain.cpp)
# src is on the path so that <rmsnorm/dlpack.h> finds our <dlpack/dlpack.h>.
target_include_directories(_native PRIVATE src ${PROJECT_SOURCE_DIR})
target_compile_options(nanobind-static PRIVATE -w) # its source is not written to our warnings
target_link_libraries(_native PRIVATE rmsnorm::rmsnorm rmsnorm::check)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _native LIBRARY DESTINATION .)

# A wheel cannot hold the symbolic links of a versioned library.
foreach(target rmsnorm rmsnorm_check rmsnorm_io)
  if(TARGET ${target})
    set_property(TARGET ${target} PROPERTY VERSION)
    set_property(TARGET ${target} PROPERTY SOVERSION)
  endif()
endforeach()

# An RPATH adds to the interpreter's own search path, where a RUNPATH would hide it. Under conda we
# would then load the system's libstdc++ and OpenMP, and PyTorch would get those in place of its own.
foreach(target _native rmsnorm-cpu)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
