# For a test that uses OpenMP itself.
add_library(test_openmp INTERFACE)
if(RMSNORM_OPENMP)
  target_link_libraries(test_openmp INTERFACE OpenMP::OpenMP_C)
else()
  target_include_directories(test_openmp INTERFACE support/without_openmp)
  target_compile_options(test_openmp INTERFACE -Wno-unknown-pragmas -Wno-unused-parameter)
endif()

if(CMAKE_CROSSCOMPILING)
  add_subdirectory(backends/cpu) # the one test that needs no CUnit
  return()
endif()

rms_require_module(CUnit cunit libcunit1-dev -DRMSNORM_TESTS=OFF)

add_library(test_support STATIC support/suite.c)
target_include_directories(test_support PUBLIC support ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC rmsnorm::rmsnorm PkgConfig::CUnit m)

add_library(test_mock STATIC support/mock.c ${PROJECT_SOURCE_DIR}/backends/reference/reference.c)
target_compile_definitions(test_mock PRIVATE rms_plugin_entry=reference_entry)
target_include_directories(test_mock PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_mock PRIVATE rmsnorm::plugin m)

# One CUnit program, test_<name>, run by CTest as <name>. With APART, each of its tests has a process
# of its own, and runs as <name>.<test>.
function(rms_add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg APART "" LIBRARIES)
  add_executable(test_${name} ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE test_support ${arg_LIBRARIES})
  if(NOT arg_APART)
    add_test(NAME ${name} COMMAND test_${name})
    return()
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${arg_UNPARSED_ARGUMENTS})
  file(STRINGS ${arg_UNPARSED_ARGUMENTS} tests REGEX "^TEST\\(")
  list(TRANSFORM tests REPLACE "^TEST\\(([a-z_0-9]+).*" "\\1")
  foreach(test IN LISTS tests)
    add_test(NAME ${name}.${test} COMMAND test_${name} ${test})
  endforeach()
endfunction()

include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h HAS_GLIBC)

# The pytest files or tests that are named after `name`, as the CTest test <name>. They get the
# variables after ENVIRONMENT, and can import the modules in tests/support.
find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
function(rms_add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" ENVIRONMENT)
  add_test(NAME ${name} COMMAND ${PYTEST} -q -p no:cacheprovider ${arg_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST ${name} PROPERTY ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support HAS_GLIBC=${HAS_GLIBC} ${arg_ENVIRONMENT})
endfunction()

# One suite for each file test_<name>.c of this folder, as <prefix>_<name>, with the core's fixtures.
function(rms_add_core_suites prefix)
  foreach(name IN LISTS ARGN)
    rms_add_suite(${prefix}_${name} test_${name}.c LIBRARIES core_fixtures)
    set_tests_properties(${prefix}_${name} PROPERTIES
      TIMEOUT 300 ENVIRONMENT "OMP_NUM_THREADS=3;OMP_WAIT_POLICY=passive")
  endforeach()
endfunction()

rms_add_pytest(cycles test_cycles.py ENVIRONMENT RMSNORM_BUILD=${PROJECT_BINARY_DIR})
rms_add_pytest(links test_links.py)
rms_add_pytest(portability test_portability.py)

file(GLOB areas CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(area IN LISTS areas)
  cmake_path(GET area PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
