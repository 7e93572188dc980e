if(NOT RMSNORM_CUDA)
  return()
endif()

# The compute capabilities of this machine's GPUs, such as 90, apart from those that are too old.
function(find_gpus result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE listing RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${listing}")
  list(REMOVE_DUPLICATES capabilities)
  set(gpus "")
  foreach(capability IN LISTS capabilities)
    if(NOT failed AND capability VERSION_GREATER_EQUAL 7.5)
      string(REPLACE . "" gpu ${capability})
      list(APPEND gpus ${gpu})
    endif()
  endforeach()
  set(${result} "${gpus}" PARENT_SCOPE)
endfunction()

set(native_gpus "")
if(RMSNORM_CUDA STREQUAL "native")
  find_gpus(native_gpus)
  if(NOT native_gpus)
    message(STATUS "No GPU of compute capability 7.5 or later: leaving out the cuda backend")
    return()
  endif()
endif()

# nvcc's flags for those GPUs. Each takes the latest PTX that the kernels have code for. Where this
# nvcc does not know the GPU, the driver compiles that PTX.
function(flags_for_gpus result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
  set(flags "")
  foreach(gpu IN LISTS ARGN)
    foreach(version 75 80 90)
      if(gpu GREATER_EQUAL version)
        set(ptx compute_${version})
      endif()
    endforeach()
    if(known MATCHES "sm_${gpu}\n")
      list(APPEND flags --generate-code=arch=${ptx},code=sm_${gpu})
    else()
      list(APPEND flags --generate-code=arch=${ptx},code=${ptx})
    endif()
  endforeach()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# CMake by itself looks only on the PATH, where NVIDIA's installers do not put nvcc.
function(find_nvcc)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    unset(CMAKE_CUDA_COMPILER CACHE) # a toolkit may have been installed since the last search
    find_program(nvcc nvcc NO_CACHE NO_CMAKE_SYSTEM_PATH PATH_SUFFIXES bin
      HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
      PATHS /usr/local/cuda /opt/cuda)
    if(nvcc)
      set(ENV{CUDACXX} ${nvcc})
    endif()
  endif()
  set(CMAKE_MESSAGE_LOG_LEVEL NOTICE)
  include(CheckLanguage)
  check_language(CUDA)
endfunction()

find_nvcc()
if(CMAKE_CUDA_COMPILER)
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
  find_program(CUDAToolkit_NVCC_EXECUTABLE nvcc HINTS ${nvcc_folder})
  find_package(CUDAToolkit 12.5 QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "No working nvcc 12.5 or later: leaving out the cuda backend")
  return()
endif()

# Enabling CUDA puts nvcc's default architecture in the cache, where a parent project may come to
# rely on it. So this remembers that default, to tell it from a choice that the user made.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(user_named_no_architecture ON)
endif()
enable_language(CUDA)
if(user_named_no_architecture)
  set(RMSNORM_NVCC_DEFAULT ${CMAKE_CUDA_ARCHITECTURES} CACHE INTERNAL "")
endif()
if(native_gpus AND CMAKE_CUDA_ARCHITECTURES STREQUAL RMSNORM_NVCC_DEFAULT)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  flags_for_gpus(more_machine_code ${native_gpus})
elseif(CMAKE_CUDA_ARCHITECTURES STREQUAL RMSNORM_NVCC_DEFAULT)
  # Machine code serves every GPU of its major version. For a later one, the driver compiles 90's PTX.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    # The kernels have no code of their own for these two. So they take 90's PTX, which spares the
    # slower half of compiling for them.
    set(more_machine_code --generate-code=arch=compute_90,code=sm_100
                          --generate-code=arch=compute_90,code=sm_120)
  endif()
endif()

include(sources.cmake)

# The same bits need IEEE arithmetic with nothing fused, whatever CMAKE_CUDA_FLAGS asks for. Without
# exceptions and guarded statics, nvcc's launch stubs need no C++ runtime.
add_library(rmsnorm_cuda_kernels OBJECT ${cuda_kernel_sources})
target_include_directories(rmsnorm_cuda_kernels PRIVATE . kernels/nvidia)
target_link_libraries(rmsnorm_cuda_kernels PRIVATE rmsnorm_plugin)
target_compile_options(rmsnorm_cuda_kernels PRIVATE
  ${more_machine_code} --threads=0 -fmad=false -ftz=false -prec-div=true -prec-sqrt=true
  -Xptxas=--warn-on-spills
  -Xcompiler=-fno-exceptions,-fno-threadsafe-statics
  $<$<BOOL:${RMSNORM_WERROR}>:-Werror=all-warnings>)
# At ptxas's default level, the gated kernels of backward spill.
set_source_files_properties(kernels/backward.cu PROPERTIES
  COMPILE_OPTIONS -Xptxas=--register-usage-level=2)
# clang-tidy reads these sources as the emulator builds them, and cannot take nvcc's flags.
set_target_properties(rmsnorm_cuda_kernels PROPERTIES
  CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)

rms_add_backend(cuda ${cuda_host_sources} $<TARGET_OBJECTS:rmsnorm_cuda_kernels>)
target_include_directories(rmsnorm-cuda PRIVATE .)
target_compile_definitions(rmsnorm-cuda PRIVATE
  BACKEND_NAME="cuda" BACKEND_DESCRIPTION="NVIDIA GPUs" BACKEND_PRIORITY=200)
target_link_libraries(rmsnorm-cuda PRIVATE CUDA::cudart_static)
# This copy of cudart is private: a program's own, of any version, never meets it.
target_link_options(rmsnorm-cuda PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(rmsnorm-cuda PROPERTIES LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)
