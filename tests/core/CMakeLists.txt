option(RMSNORM_COVERAGE "Count the branches taken in core/ and io/, for scripts/coverage" OFF)
if(RMSNORM_COVERAGE)
  foreach(target rmsnorm rmsnorm_io)
    target_compile_options(${target} PRIVATE --coverage -fprofile-update=atomic -O0)
    target_link_options(${target} PRIVATE --coverage)
  endforeach()
endif()

add_library(core_fixtures STATIC
  fixtures/classes.c fixtures/faults.c fixtures/fixtures.c fixtures/limited.c)
target_include_directories(core_fixtures PUBLIC fixtures)
target_link_libraries(core_fixtures PUBLIC test_support test_mock)
add_dependencies(core_fixtures rmsnorm-cpu rmsnorm-reference)

foreach(folder call device loader module runtime tensor)
  add_subdirectory(${folder})
endforeach()

# The tests in this folder itself are about the library as a whole, inside a host program.
rms_add_core_suites(core embedding failures manual threads)
target_compile_definitions(test_core_failures PRIVATE
  REFERENCE_PLUGIN="$<TARGET_FILE:rmsnorm-reference>")
target_link_libraries(test_core_embedding PRIVATE test_openmp)

# Runs a suite once more, as <suite>_<variant>, with one more environment variable.
function(run_again suite variant variable)
  add_test(NAME ${suite}_${variant} COMMAND test_${suite})
  set_tests_properties(${suite}_${variant} PROPERTIES
    TIMEOUT 300 ENVIRONMENT "OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive;${variable}")
endfunction()
run_again(core_embedding limited OMP_THREAD_LIMIT=2)
run_again(core_embedding dynamic OMP_DYNAMIC=true)

# test_manual.c includes the C snippets of the manual.
set(manual ${PROJECT_SOURCE_DIR}/docs/reference/api.md)
add_custom_command(OUTPUT snippets.inc DEPENDS ${manual} VERBATIM
  COMMAND sed -n [[/^```c$/,/^```$/{/^```/!p}]] ${manual} > snippets.inc)
target_sources(test_core_manual PRIVATE snippets.inc)
target_include_directories(test_core_manual PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

rms_add_pytest(core_example test_example.py ENVIRONMENT EXAMPLE=$<TARGET_FILE:example_normalize>)

# Sanitizers have stack frames and fault handlers of their own.
if(NOT RMSNORM_SANITIZE)
  rms_add_core_suites(core stack)
  set_tests_properties(core_stack PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
  run_again(core_stack of_openmp OMP_STACKSIZE=24K)
  if(TARGET rmsnorm_cpu_portable)
    run_again(core_stack portable RMSNORM_CPU_ISA=portable)
  endif()
endif()

# This one loads the shared library itself, so it must not link it.
if(NOT RMSNORM_STATIC)
  add_executable(test_core_unload test_unload.c)
  set_target_properties(test_core_unload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_definitions(test_core_unload PRIVATE CORE_LIBRARY="$<TARGET_FILE:rmsnorm>")
  target_link_libraries(test_core_unload PRIVATE rmsnorm::plugin ${CMAKE_DL_LIBS})
  add_dependencies(test_core_unload rmsnorm rmsnorm-cpu)
  add_test(NAME core_unload COMMAND test_core_unload)
  set_tests_properties(core_unload PROPERTIES
    TIMEOUT 300 ENVIRONMENT "OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive")
endif()

# The tests that ThreadSanitizer runs.
set(threaded core_threads core_embedding core_embedding_limited core_embedding_dynamic)
set_tests_properties(${threaded} PROPERTIES LABELS threads)
add_custom_target(threads_tests DEPENDS test_core_threads test_core_embedding)
if(RMSNORM_SANITIZE MATCHES thread)
  # Archer tells the sanitizer how OpenMP synchronizes. It is beside Clang, where libomp may not look.
  file(REAL_PATH ${CMAKE_C_COMPILER} compiler)
  cmake_path(GET compiler PARENT_PATH compiler_folder)
  find_library(ARCHER archer HINTS ${compiler_folder}/../lib REQUIRED)
  set_property(TEST ${threaded} APPEND PROPERTY ENVIRONMENT
    OMP_TOOL_LIBRARIES=${ARCHER} TSAN_OPTIONS=ignore_noninstrumented_modules=1)
endif()
