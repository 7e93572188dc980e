cmake_minimum_required(VERSION 3.22)
project(rmsnorm-opencl LANGUAGES C)

set(need QUIET)
if(PROJECT_IS_TOP_LEVEL)
  set(need REQUIRED)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
  set(CMAKE_C_VISIBILITY_PRESET hidden)
  find_package(rmsnorm 0.2 REQUIRED)
  include(GNUInstallDirs)
endif()

find_package(Threads REQUIRED)
find_package(OpenCL ${need})
if(NOT OpenCL_FOUND)
  message(STATUS "Leaving out the opencl backend: it needs OpenCL (on Debian: ocl-icd-opencl-dev)")
  return()
endif()

# The target `name`, from these sources as they are in `folder`. The driver compiles the kernels when
# a device opens, so their text goes into the plugin, as a list of bytes.
function(add_opencl_backend name folder)
  set(bytes "")
  foreach(part job.h elements.cl norm.cl)
    file(READ ${folder}/${part} text HEX)
    string(APPEND bytes ${text})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${part})
  endforeach()
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  file(CONFIGURE OUTPUT ${name}/source.inc CONTENT "${bytes}\n")

  add_library(${name} MODULE ${folder}/plugin.c ${folder}/device.c ${folder}/launch.c)
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
  target_link_libraries(${name} PRIVATE rmsnorm::plugin OpenCL::OpenCL Threads::Threads m)
endfunction()

add_opencl_backend(rmsnorm-opencl ${CMAKE_CURRENT_SOURCE_DIR})
install(TARGETS rmsnorm-opencl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
