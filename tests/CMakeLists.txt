if(CMAKE_CROSSCOMPILING)
  add_subdirectory(cpu) # the one test that needs no CUnit
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(CUnit REQUIRED IMPORTED_TARGET cunit)

add_library(test_support STATIC support/suite.c)
target_include_directories(test_support PUBLIC support)
target_link_libraries(test_support PUBLIC rmsnorm::rmsnorm PkgConfig::CUnit m)

# One CUnit program, test_<name>, run by CTest as <name>.
function(rms_add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  add_executable(test_${name} ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE test_support ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB areas CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(area IN LISTS areas)
  cmake_path(GET area PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
