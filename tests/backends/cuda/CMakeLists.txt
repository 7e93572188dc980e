set(backend ${PROJECT_SOURCE_DIR}/backends/cuda)
set(emulated_folder ${CMAKE_CURRENT_BINARY_DIR}/emulated)
include_directories(.)
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# Kernels are plain C++ to the emulator. ThreadSanitizer cannot follow its fibers.
add_library(emulated INTERFACE)
target_include_directories(emulated INTERFACE emulator ${backend} ${backend}/kernels)
target_compile_definitions(emulated INTERFACE BACKEND_NAME="cuda-emulated" BACKEND_PRIORITY=0
  BACKEND_DESCRIPTION="the cuda backend on an emulator, for tests")
target_compile_options(emulated INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-O1 -Wno-unknown-pragmas -fno-sanitize=thread>)
target_link_libraries(emulated INTERFACE rmsnorm_plugin)

add_library(emulator OBJECT ${backend}/gpu.c ${backend}/plan.c ${backend}/plugin.c
  emulator/conversions.cpp emulator/fiber.cpp emulator/memory.cpp emulator/runtime.cpp
  emulator/scheduler.cpp)
target_link_libraries(emulator PUBLIC emulated)

set(sources backward copy dweight forward slices)
foreach(source IN LISTS sources)
  set_source_files_properties(${backend}/kernels/${source}.cu PROPERTIES LANGUAGE CXX)
  add_library(emulated_${source} OBJECT ${backend}/kernels/${source}.cu)
  target_link_libraries(emulated_${source} PUBLIC emulated)
endforeach()
list(TRANSFORM sources PREPEND emulated_ OUTPUT_VARIABLE emulated_kernels)

rms_add_backend(cuda-emulated TEST_FOLDER ${emulated_folder})
target_link_libraries(rmsnorm-cuda-emulated PRIVATE emulator ${emulated_kernels})

set(portable_tests layer.c runtime/test_graphs.c runtime/test_host_program.c
  kernels/test_offsets.c kernels/test_shapes.c)
rms_add_suite(cuda_emulated ${portable_tests} plan/test_plan.c runtime/test_failures.c
  emulator/register_backend.c emulator/test_emulator.c emulator/bad_kernels.cpp
  LIBRARIES emulator ${emulated_kernels})
target_compile_definitions(test_cuda_emulated PRIVATE EMULATED)

# The programs of scripts/gpu-check that time. The emulated one is for its rehearsal.
function(add_timer name)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/bench/cuda/times.c)
  target_link_libraries(${name} PRIVATE rmsnorm::rmsnorm ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

add_timer(cuda_times_emulated emulator ${emulated_kernels})
target_sources(cuda_times_emulated PRIVATE emulator/register_backend.c)

find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Runs a function of test_cuda_command.py, with the remaining arguments.
function(add_command_test name function)
  if(NOT RMSNORM_TOOLS)
    return()
  endif()
  add_test(NAME ${name}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_cuda_command.py ${function} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>;RMSNORM_PLUGIN_PATH=${emulated_folder}")
endfunction()

add_command_test(cuda_conforms conforms)
add_command_test(cuda_example example $<TARGET_FILE:example_normalize>)

# The emulated backend with `text` replaced in one file, as seen by one of the kernel sources.
function(add_mutant name source file text replacement)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/mutants/${name})
  file(GLOB originals ${backend}/kernels/*.cuh ${backend}/kernels/${source}.cu)
  foreach(original IN LISTS originals)
    cmake_path(GET original FILENAME copy)
    file(READ ${original} code)
    if(copy STREQUAL file)
      string(FIND "${code}" "${text}" position)
      if(position LESS 0)
        message(FATAL_ERROR "${file} no longer has the text that mutant ${name} removes: ${text}")
      endif()
      string(REPLACE "${text}" "${replacement}" code "${code}")
    endif()
    file(GENERATE OUTPUT ${folder}/${copy} CONTENT "${code}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${originals})
  set_source_files_properties(${folder}/${source}.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -w)
  set(others ${emulated_kernels})
  list(REMOVE_ITEM others emulated_${source})
  rms_add_backend(${name} ${folder}/${source}.cu TEST_FOLDER ${folder})
  target_link_libraries(rmsnorm-${name} PRIVATE emulator ${others})
  set_target_properties(rmsnorm-${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_command_test(cuda_catches_${name} catches $<TARGET_FILE:rmsnorm-${name}>)
endfunction()

# These must be caught with no help from a sanitizer.
if(RMSNORM_EMULATE AND NOT RMSNORM_SANITIZE)
  add_mutant(no_barrier forward team.cuh "sync_team<Barriers>()" "")
  add_mutant(no_cluster_wait forward team.cuh "mbarrier_wait(mbarrier, parity)" "")
  add_mutant(no_cluster_start forward forward.cu "team.wait_for_cluster()" "")
  add_mutant(no_cluster_end forward forward.cu "team.wait_before_exit()" "")
  add_mutant(no_launch_wait forward forward.cu "wait_for_earlier_kernels()" "")
  add_mutant(no_load_bound forward elements.cuh "shared || columns.has_run<T>(run)" "global")
  add_mutant(no_store_bound forward elements.cuh "if (columns.has_run<T>(run))" "")
  add_mutant(no_copy_wait backward staging.cuh "wait_for_async_copies()" "")
  add_mutant(no_warp_barrier backward staging.cuh "sync_warp()" "")
endif()

if(NOT TARGET rmsnorm-cuda)
  return()
endif()

# Built here so that it cannot rot, and run by scripts/gpu-check.
find_package(CUDAToolkit REQUIRED QUIET)
add_executable(test_cuda_hardware ${portable_tests})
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
add_command_test(cuda_unusable unusable $<TARGET_FILE:example_normalize> $<TARGET_FILE_DIR:old_driver>)
add_command_test(cuda_toolkit_is_found toolkit_is_found
  ${CMAKE_COMMAND} ${PROJECT_SOURCE_DIR} ${CUDAToolkit_BIN_DIR})

get_target_property(architectures rmsnorm_cuda_kernels CUDA_ARCHITECTURES)
string(MAKE_C_IDENTIFIER "ptx;${architectures}" ptx_folder)
set(ptx_folder ${CMAKE_CURRENT_BINARY_DIR}/${ptx_folder})
file(MAKE_DIRECTORY ${ptx_folder})
target_compile_options(rmsnorm_cuda_kernels PRIVATE --keep --keep-dir=${ptx_folder})
add_test(NAME cuda_ptx COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/kernels/test_ptx.py ${ptx_folder})
