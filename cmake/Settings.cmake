# Flags and layout that every target shares, and the two kinds of target.

# The cache belongs to the top project. All else that is set here ends with this folder.
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  include(GNUInstallDirs)
endif()
set(install_kinds BINDIR LIBDIR INCLUDEDIR DATADIR)
set(usual_folders bin lib include share)
foreach(kind folder IN ZIP_LISTS install_kinds usual_folders)
  if(NOT CMAKE_INSTALL_${kind})
    set(CMAKE_INSTALL_${kind} ${folder})
  endif()
  cmake_path(APPEND CMAKE_INSTALL_PREFIX ${CMAKE_INSTALL_${kind}} OUTPUT_VARIABLE full_${folder})
endforeach()

set(CMAKE_DEBUG_POSTFIX "") # a plugin is found by its file's name
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The build tree mirrors an install, so plugins are found beside the core in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(RELATIVE_PATH bin_to_lib ${full_bin} ${full_lib})
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}")

# The same bits need every multiply-add to be fused exactly where the source says so.
set(host_flags -ffp-contract=off -fno-fast-math -Wall -Wextra -Wshadow -Wvla -Wformat=2)
# On a thread whose stack is too small, a large frame must hit the guard page, not step over it.
include(CheckCCompilerFlag)
check_c_compiler_flag("-Werror -fstack-clash-protection" RMSNORM_STACK_PROBES)
if(RMSNORM_STACK_PROBES)
  list(APPEND host_flags -fstack-clash-protection)
endif()
# GCC clears and copies a struct with `rep`, whose start-up a call on one row would feel.
check_c_compiler_flag("-Werror -mstringop-strategy=libcall" RMSNORM_STRING_CALLS)
if(RMSNORM_STRING_CALLS)
  list(APPEND host_flags -mstringop-strategy=libcall)
endif()
if(RMSNORM_WERROR)
  list(APPEND host_flags -Werror)
endif()
if(RMSNORM_SANITIZE)
  # A report needs only line numbers, and full debug information is slow to make for inlined code.
  list(APPEND host_flags -fsanitize=${RMSNORM_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${RMSNORM_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags}>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wpedantic;-Wmissing-prototypes>")
add_compile_options($<$<CONFIG:>:-O2>) # under a parent that names no build type

function(rms_require found needed option)
  if(NOT ${found})
    message(FATAL_ERROR "rmsnorm needs ${needed}. Install that, or configure with ${option}.")
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
set(openmp_target "")
if(RMSNORM_OPENMP)
  find_package(OpenMP QUIET COMPONENTS C)
  rms_require(OpenMP_C_FOUND "OpenMP (for Clang on Debian: libomp-dev)" -DRMSNORM_OPENMP=OFF)
  set(openmp_target OpenMP::OpenMP_C)
endif()

set(linked_backends "")
if(RMSNORM_STATIC)
  include(${CMAKE_CURRENT_LIST_DIR}/Static.cmake)
endif()

# The pkg-config module `module`, as target PkgConfig::<name>.
function(rms_require_module name module package option)
  rms_require(PKG_CONFIG_FOUND "pkg-config, to find ${name}" ${option})
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  rms_require(${name}_FOUND "${name} (${module}; on Debian: ${package})" ${option})
endfunction()

add_library(rmsnorm_plugin INTERFACE)
add_library(rmsnorm::plugin ALIAS rmsnorm_plugin)
set_target_properties(rmsnorm_plugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(rmsnorm_plugin INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS rmsnorm_plugin EXPORT rmsnorm)
install(DIRECTORY include/rmsnorm TYPE INCLUDE)

# An installed library lib<target>, which users link as rmsnorm::<alias>. Its sources name our
# private headers by their paths from the top folder, as in "common/call.h".
function(rms_add_library target alias)
  if(RMSNORM_STATIC)
    rms_add_static_library(${target} ${ARGN})
  else()
    add_library(${target} SHARED ${ARGN})
  endif()
  add_library(rmsnorm::${alias} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${alias} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_link_libraries(${target} PUBLIC rmsnorm_plugin PRIVATE m)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  install(TARGETS ${target} EXPORT rmsnorm)
endfunction()

# The plugin rmsnorm-<name>.so, as target rmsnorm-<name>. It is installed beside the core, unless
# it is linked into the core, or TEST_FOLDER names another folder to build it in.
function(rms_add_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TEST_FOLDER "")
  add_library(rmsnorm-${name} MODULE ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(rmsnorm-${name} PROPERTIES PREFIX "")
  target_link_libraries(rmsnorm-${name} PRIVATE rmsnorm_plugin m)
  if(arg_TEST_FOLDER)
    set_target_properties(rmsnorm-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${arg_TEST_FOLDER})
  elseif(NOT name IN_LIST linked_backends)
    install(TARGETS rmsnorm-${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endfunction()
