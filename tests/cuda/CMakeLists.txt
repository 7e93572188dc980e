set(backend ${PROJECT_SOURCE_DIR}/backends/cuda)
set(emulated_folder ${CMAKE_CURRENT_BINARY_DIR}/emulated)
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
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

set(sources backward copy forward wide)
foreach(source IN LISTS sources)
  set_source_files_properties(${backend}/kernels/${source}.cu PROPERTIES LANGUAGE CXX)
  add_library(emulated_${source} OBJECT ${backend}/kernels/${source}.cu)
  target_link_libraries(emulated_${source} PUBLIC emulated)
endforeach()
list(TRANSFORM sources PREPEND emulated_ OUTPUT_VARIABLE emulated_kernels)

rms_add_backend(cuda-emulated TEST_FOLDER ${emulated_folder})
target_link_libraries(rmsnorm-cuda-emulated PRIVATE emulator ${emulated_kernels})
