# Only tests/fuzz/run builds these, since they need Clang and libFuzzer. A fuzzer NAME is the file
# fuzz_NAME.c, and seeds/NAME.txt.
if(NOT TARGET rmsnorm_io)
  return()
endif()

add_library(fuzz_harness STATIC EXCLUDE_FROM_ALL harness.c)
target_include_directories(fuzz_harness PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_harness PUBLIC rmsnorm::io)
add_dependencies(fuzz_harness rmsnorm-reference)

add_custom_target(fuzzers)
foreach(name safetensors npy gguf model backend)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

# This one copies the reference plugin, and exports a dlopen of its own.
target_compile_definitions(fuzz_backend PRIVATE REFERENCE_PLUGIN="$<TARGET_FILE:rmsnorm-reference>")
target_link_libraries(fuzz_backend PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fuzz_backend PROPERTIES ENABLE_EXPORTS ON)
