if(RMSNORM_QUICK_TESTS)
  return()
endif()

set(backend ${PROJECT_SOURCE_DIR}/backends/cuda)
include(${backend}/sources.cmake)
include(${PROJECT_SOURCE_DIR}/tests/support/ReplaceText.cmake)
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(.)

# --- The backend on the emulator ---

# Kernels are plain C++ to the emulator. ThreadSanitizer cannot follow its fibers.
add_library(emulated INTERFACE)
target_include_directories(emulated INTERFACE emulator ${backend} ${PROJECT_SOURCE_DIR})
target_compile_definitions(emulated INTERFACE BACKEND_NAME="cuda-emulated" BACKEND_PRIORITY=0
  BACKEND_DESCRIPTION="the cuda backend on an emulator, for tests")
target_compile_options(emulated INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-O1 -Wno-unknown-pragmas -fno-sanitize=thread>)
target_link_libraries(emulated INTERFACE rmsnorm_plugin)

# The emulator itself, and the backend's host code.
list(TRANSFORM cuda_host_sources PREPEND ${backend}/)
add_library(emulator OBJECT ${cuda_host_sources}
  emulator/gpu/cluster.cpp emulator/gpu/conversions.cpp emulator/gpu/fiber.cpp
  emulator/gpu/memory.cpp emulator/gpu/scheduler.cpp emulator/gpu/shared_memory.cpp
  emulator/gpu/thread.cpp
  emulator/runtime/allocation.cpp emulator/runtime/calls.cpp emulator/runtime/kernels.cpp
  emulator/runtime/queues.cpp)
target_link_libraries(emulator PUBLIC emulated)

# Each kernel source is a library of its own, so that a planted fault rebuilds only one.
foreach(source IN LISTS cuda_kernel_sources)
  cmake_path(GET source STEM name)
  set_source_files_properties(${backend}/${source} PROPERTIES LANGUAGE CXX)
  add_library(emulated_${name} OBJECT ${backend}/${source})
  target_link_libraries(emulated_${name} PUBLIC emulated)
  list(APPEND emulated_kernels emulated_${name})
endforeach()

set(emulated_folder ${CMAKE_CURRENT_BINARY_DIR}/emulated)
rms_add_backend(cuda-emulated TEST_FOLDER ${emulated_folder})
target_link_libraries(rmsnorm-cuda-emulated PRIVATE emulator ${emulated_kernels})

# These run both on the emulator and on a GPU.
set(portable_tests workload.c
  emulator/test_capture_rules.c
  kernels/test_every_kernel.c kernels/test_offsets.c kernels/test_row_stats.c kernels/test_shapes.c
  runtime/test_graphs.c runtime/test_host_program.c)

rms_add_suite(cuda_emulated ${portable_tests}
  emulator/probe_kernels.cpp emulator/register_backend.c emulator/test_emulator.c
  plan/test_plan.c runtime/test_call_counts.c runtime/test_failures.c
  LIBRARIES emulator ${emulated_kernels})
target_compile_definitions(test_cuda_emulated PRIVATE EMULATED)

# The program that scripts/gpu-check takes its times with, linked with these libraries.
function(add_timer name)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/bench/cuda/times.c)
  target_link_libraries(${name} PRIVATE rmsnorm::rmsnorm m ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

add_timer(cuda_times_emulated emulator ${emulated_kernels}) # for the rehearsal
target_sources(cuda_times_emulated PRIVATE emulator/register_backend.c)

# A pytest that runs the command, and so is left out of a build without it. Any further arguments are
# environment variables.
function(add_command_test name pytest_id)
  if(TARGET rmsnorm_command)
    rms_add_pytest(${name} ${pytest_id} ENVIRONMENT RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>
      EXAMPLE=$<TARGET_FILE:example_normalize> EMULATED_FOLDER=${emulated_folder} ${ARGN})
  endif()
endfunction()

# The whole suite is slow under a sanitizer, and cuda_emulated takes every kernel through that.
if(RMSNORM_SANITIZE)
  add_command_test(cuda_conforms test_emulated_backend.py::test_it_passes_a_quick_run)
else()
  add_command_test(cuda_conforms test_emulated_backend.py::test_it_conforms_with_cpus_bits)
endif()
add_command_test(cuda_example test_emulated_backend.py::test_the_example_runs_on_it_only_if_asked)

# --- Planted faults ---

# All faults are built into one backend, since compiling the kernels is slow. The environment
# variable PLANTED_FAULT gives the number of the one that takes effect.
set(faults_folder ${CMAKE_CURRENT_BINARY_DIR}/faults)
set(fault_count 0)

# Replaces `text` in one file of kernels/, as the source `kernel`.cu sees that file, and tests that
# conformance then fails. In the replacement, PLANTED is true in that test alone, and TEXT is the text.
function(add_planted_fault name kernel file text replacement)
  math(EXPR number "${fault_count} + 1")
  string(REPLACE PLANTED "(planted_fault == ${number})" replacement "${replacement}")
  string(REPLACE TEXT "${text}" replacement "${replacement}")
  set(copy ${kernel}/kernels/${file})
  if(NOT DEFINED latest/${copy})
    set(latest/${copy} ${backend}/kernels/${file})
  endif()
  rms_copy_with_replacement(${latest/${copy}} ${faults_folder}/${name}.txt "${text}" "${replacement}")
  if(NOT name MATCHES cluster) # only the largest cases reach a cluster
    set(flags --quick)
  endif()
  add_command_test(cuda_catches_${name} test_emulated_backend.py::test_a_planted_fault_is_caught
    FAULTY_BACKEND=$<TARGET_FILE:rmsnorm-cuda-faulty> PLANTED_FAULT=${number} CONFORM_FLAGS=${flags})
  set(latest/${copy} ${faults_folder}/${name}.txt PARENT_SCOPE)
  set(faulty_copies ${faulty_copies} ${copy} PARENT_SCOPE)
  set(fault_count ${number} PARENT_SCOPE)
endfunction()

# A kernel's changed copies shadow the originals, since their folder comes first on its include path.
function(add_faulty_backend)
  foreach(copy IN LISTS faulty_copies)
    configure_file(${latest/${copy}} ${faults_folder}/${copy} COPYONLY)
  endforeach()
  set(libraries ${emulated_kernels})
  foreach(kernel IN LISTS ARGN)
    set(source ${faults_folder}/${kernel}/faulty.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT [[
#include <stdlib.h>
static const int planted_fault = atoi(getenv("PLANTED_FAULT"));
#include "kernels/${kernel}.cu"
]])
    set_source_files_properties(${source} PROPERTIES INCLUDE_DIRECTORIES ${faults_folder}/${kernel})
    list(APPEND sources ${source})
    list(REMOVE_ITEM libraries emulated_${kernel})
  endforeach()
  rms_add_backend(cuda-faulty ${sources} TEST_FOLDER ${faults_folder})
  target_compile_options(rmsnorm-cuda-faulty PRIVATE -w)
  target_link_libraries(rmsnorm-cuda-faulty PRIVATE emulator ${libraries})
  set_target_properties(rmsnorm-cuda-faulty PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# The emulator must catch these with no help from a sanitizer.
if(RMSNORM_EMULATE AND NOT RMSNORM_SANITIZE)
  set(left_out "if (!PLANTED) TEXT")
  add_planted_fault(no_barrier forward reduce/row_reducer.cuh "sync_row_threads<Barriers>()" ${left_out})
  add_planted_fault(no_cluster_wait forward reduce/row_reducer.cuh "mbarrier_wait(mbarrier, phase)" ${left_out})
  add_planted_fault(no_cluster_start forward forward.cu "reducer.wait_until_ready()" ${left_out})
  add_planted_fault(no_cluster_end forward forward.cu "reducer.wait_before_exit()" ${left_out})
  add_planted_fault(no_launch_wait forward forward.cu "wait_for_earlier_kernels()" ${left_out})
  add_planted_fault(no_load_bound forward tile/fragment.cuh
    "From == Memory::shared || columns.has_vector<Tiling>(v)" "PLANTED || TEXT")
  add_planted_fault(no_store_bound forward tile/fragment.cuh
    "if (columns.has_vector<Tiling>(v))" "if (PLANTED || columns.has_vector<Tiling>(v))")
  add_planted_fault(no_copy_wait backward operands/row_pipeline.cuh "wait_for_async_copies()" ${left_out})
  add_planted_fault(no_warp_barrier backward operands/row_pipeline.cuh "sync_warp()" ${left_out})
  add_planted_fault(no_panel_barrier pixels pixels/pixel_stats.cuh "sync_block()" ${left_out})
  add_faulty_backend(forward backward pixels)
endif()

# --- The real backend, which needs nvcc but no GPU ---

if(NOT TARGET rmsnorm-cuda)
  return()
endif()
find_package(CUDAToolkit REQUIRED QUIET)

# Only scripts/gpu-check runs these two. Building them here keeps them from going stale.
add_executable(test_cuda_hardware ${portable_tests} kernels/test_on_hardware.c)
target_compile_definitions(test_cuda_hardware PRIVATE BACKEND_NAME="cuda")
target_link_libraries(test_cuda_hardware PRIVATE test_support CUDA::cudart_static)
set_target_properties(test_cuda_hardware PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_timer(cuda_times CUDA::cudart_static)
target_compile_definitions(cuda_times PRIVATE BACKEND_NAME="cuda")

add_library(old_driver SHARED old_driver.c)
target_link_libraries(old_driver PRIVATE rmsnorm_plugin)
set_target_properties(old_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_driver)
add_command_test(cuda_unusable test_without_a_gpu.py
  CUDA_BACKEND=$<TARGET_FILE:rmsnorm-cuda> OLD_DRIVER_FOLDER=$<TARGET_FILE_DIR:old_driver>)

rms_add_pytest(cuda_toolkit_is_found test_toolkit_search.py
  ENVIRONMENT CMAKE=${CMAKE_COMMAND} NVCC_FOLDER=${CUDAToolkit_BIN_DIR})

# nvcc keeps the PTX of the real build. The folder is named after the architectures, so that it never
# holds files from an earlier choice of them.
get_target_property(architectures rmsnorm_cuda_kernels CUDA_ARCHITECTURES)
string(MAKE_C_IDENTIFIER "ptx;${architectures}" ptx_folder)
set(ptx_folder ${CMAKE_CURRENT_BINARY_DIR}/${ptx_folder})
file(MAKE_DIRECTORY ${ptx_folder})
target_compile_options(rmsnorm_cuda_kernels PRIVATE --keep --keep-dir=${ptx_folder})
rms_add_pytest(cuda_ptx kernels/test_ptx.py ENVIRONMENT PTX_FOLDER=${ptx_folder})
