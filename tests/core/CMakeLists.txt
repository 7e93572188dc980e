option(RMSNORM_COVERAGE "Count the branches taken in core/ and io/, for scripts/coverage" OFF)
if(RMSNORM_COVERAGE)
  foreach(target rmsnorm rmsnorm_io)
    target_compile_options(${target} PRIVATE --coverage -fprofile-update=atomic -O0)
    target_link_options(${target} PRIVATE --coverage)
  endforeach()
endif()

add_library(core_fixtures STATIC fixtures.c faults.c classes.c)
target_link_libraries(core_fixtures PUBLIC test_support test_mock)
add_dependencies(core_fixtures rmsnorm-cpu rmsnorm-reference)

foreach(name scalar runtime tensors bad_tensors bad_calls args overlap layouts scratch pieces gates norm
    modules streams known_answers gradients f64_range accuracy property failures threads embedding manual)
  rms_add_suite(core_${name} ${name}.c LIBRARIES core_fixtures)
endforeach()
target_compile_definitions(test_core_gates PRIVATE EXAMPLE_PLUGIN="$<TARGET_FILE:rmsnorm-example>")
add_dependencies(test_core_gates rmsnorm-example)
target_compile_definitions(test_core_runtime PRIVATE VERSION="${PROJECT_VERSION}")
target_compile_definitions(test_core_failures PRIVATE
  REFERENCE_PLUGIN="$<TARGET_FILE:rmsnorm-reference>")
target_sources(test_core_runtime PRIVATE abi.c)
target_sources(test_core_property PRIVATE bounds.c)
target_link_libraries(test_core_property PRIVATE OpenMP::OpenMP_C)
target_link_libraries(test_core_embedding PRIVATE OpenMP::OpenMP_C)
add_test(NAME core_embedding_limited COMMAND test_core_embedding)
add_test(NAME core_embedding_dynamic COMMAND test_core_embedding)

set(manual ${PROJECT_SOURCE_DIR}/docs/api.md)
add_custom_command(OUTPUT snippets.inc DEPENDS ${manual} VERBATIM
  COMMAND sed -n [[/^```c$/,/^```$/{/^```/!p}]] ${manual} > snippets.inc)
target_sources(test_core_manual PRIVATE snippets.inc)
target_include_directories(test_core_manual PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Sanitizers have frames and fault handlers of their own.
if(NOT RMSNORM_SANITIZE)
  rms_add_suite(core_stack stack.c LIBRARIES core_fixtures)
  add_test(NAME core_stack_of_openmp COMMAND test_core_stack)
  add_test(NAME core_stack_portable COMMAND test_core_stack)
endif()

add_executable(test_core_unload unload.c)
set_target_properties(test_core_unload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_definitions(test_core_unload PRIVATE CORE_LIBRARY="$<TARGET_FILE:rmsnorm>")
target_link_libraries(test_core_unload PRIVATE rmsnorm::plugin ${CMAKE_DL_LIBS})
add_dependencies(test_core_unload rmsnorm rmsnorm-cpu)
add_test(NAME core_unload COMMAND test_core_unload)

foreach(target rmsnorm rmsnorm_io rmsnorm_check
    rmsnorm-reference rmsnorm-cpu rmsnorm-cuda rmsnorm-example rmsnorm-openblas)
  if(TARGET ${target})
    list(APPEND shared_objects $<TARGET_FILE:${target}>)
  endif()
endforeach()
add_test(NAME core_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh
  ${CMAKE_CURRENT_SOURCE_DIR}/exports.txt ${shared_objects})

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME core_circles COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/circles.py
  ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})

add_test(NAME core_example COMMAND example_normalize)
set_tests_properties(core_example PROPERTIES
  PASS_REGULAR_EXPRESSION "^0.365148 0.730297 1.09545 1.46059\n1 1 -1 1\n$")

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES
  TIMEOUT 300 ENVIRONMENT "OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive")
if(NOT RMSNORM_SANITIZE)
  set_tests_properties(core_stack PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
  set_property(TEST core_stack_of_openmp APPEND PROPERTY ENVIRONMENT OMP_STACKSIZE=24K)
  set_property(TEST core_stack_portable APPEND PROPERTY ENVIRONMENT RMSNORM_CPU_ISA=portable)
endif()
set_property(TEST core_embedding_limited APPEND PROPERTY ENVIRONMENT OMP_THREAD_LIMIT=2)
set_property(TEST core_embedding_dynamic APPEND PROPERTY ENVIRONMENT OMP_DYNAMIC=true)

set(threaded core_threads core_embedding core_embedding_limited core_embedding_dynamic)
set_tests_properties(${threaded} PROPERTIES LABELS threads)
if(RMSNORM_SANITIZE MATCHES thread)
  # Archer tells the sanitizer how OpenMP synchronizes. It is beside Clang, where libomp may not look.
  file(REAL_PATH ${CMAKE_C_COMPILER} compiler)
  cmake_path(GET compiler PARENT_PATH compiler_folder)
  find_library(ARCHER archer HINTS ${compiler_folder}/../lib REQUIRED)
  set_property(TEST ${threaded} APPEND PROPERTY ENVIRONMENT
    OMP_TOOL_LIBRARIES=${ARCHER} TSAN_OPTIONS=ignore_noninstrumented_modules=1)
endif()

add_custom_target(threads_tests DEPENDS test_core_threads test_core_embedding)
