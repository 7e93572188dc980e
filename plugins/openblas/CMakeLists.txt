cmake_minimum_required(VERSION 3.22)
project(rmsnorm-openblas LANGUAGES C)

set(need QUIET)
if(PROJECT_IS_TOP_LEVEL)
  set(need REQUIRED)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  find_package(rmsnorm 0.1 REQUIRED)
  include(GNUInstallDirs)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig ${need})
if(PKG_CONFIG_FOUND)
  pkg_check_modules(OpenBLAS ${need} openblas)
endif()
if(NOT OpenBLAS_FOUND)
  message(STATUS "Leaving out the openblas backend: it needs OpenBLAS and pkg-config")
  return()
endif()

# OpenBLAS gives only its header here: the plugin loads the library when its device opens.
add_library(rmsnorm-openblas MODULE openblas.c)
set_target_properties(rmsnorm-openblas PROPERTIES PREFIX "")
target_include_directories(rmsnorm-openblas SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_compile_options(rmsnorm-openblas PRIVATE -fopenmp-simd) # which needs no OpenMP runtime
target_link_libraries(rmsnorm-openblas PRIVATE rmsnorm::plugin Threads::Threads ${CMAKE_DL_LIBS} m)
install(TARGETS rmsnorm-openblas LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
