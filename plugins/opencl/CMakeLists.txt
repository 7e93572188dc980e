# This builds both inside rmsnorm's own tree and by itself, against an installed rmsnorm.
cmake_minimum_required(VERSION 3.22)
project(rmsnorm-opencl LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  set(CMAKE_C_VISIBILITY_PRESET hidden) # only rms_plugin_entry is exported
  include(GNUInstallDirs)
  find_package(rmsnorm 0.3 REQUIRED)
  find_package(OpenCL REQUIRED)
else()
  find_package(OpenCL QUIET)
  if(NOT OpenCL_FOUND)
    message(STATUS "Leaving out the opencl backend: it needs OpenCL (on Debian: ocl-icd-opencl-dev)")
    return()
  endif()
endif()
find_package(Threads REQUIRED)

# The driver compiles the kernels when a device opens, so their text goes into the plugin, as a list
# of bytes. The files are joined in this order, and each may use what the earlier ones define.
set(kernel_hex "")
foreach(file params.h elements.cl copy.cl activation.cl rows.cl columns.cl sums.cl stats.cl
             forward.cl reductions.cl backward.cl)
  file(READ kernels/${file} file_hex HEX)
  string(APPEND kernel_hex ${file_hex})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${file})
endforeach()
string(REGEX REPLACE "(..)" "0x\\1," kernel_bytes ${kernel_hex})
file(CONFIGURE OUTPUT kernel_text.inc CONTENT "${kernel_bytes}\n")

add_library(rmsnorm-opencl MODULE
  plugin.c copy.c device.c errors.c memory.c norm.c program.c streams.c)
set_target_properties(rmsnorm-opencl PROPERTIES PREFIX "") # the core looks for rmsnorm-opencl.so
target_include_directories(rmsnorm-opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(rmsnorm-opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(rmsnorm-opencl PRIVATE rmsnorm::plugin OpenCL::OpenCL Threads::Threads m)
install(TARGETS rmsnorm-opencl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
