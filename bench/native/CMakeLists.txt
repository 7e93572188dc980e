# Built when RMSNORM_PEERS lists the prefixes in which to look for oneDNN and ggml.

add_custom_target(sides)

# Builds NAME.c as sides/NAME.so. PEER lists the other project's libraries that it links.
function(add_side name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;PEER")
  add_library(side_${name} MODULE ${name}.c ${arg_SOURCES})
  add_dependencies(sides side_${name})
  set_target_properties(side_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sides)
  foreach(library IN LISTS arg_PEER)
    find_library(${library}_file ${library} PATHS ${RMSNORM_PEERS} PATH_SUFFIXES lib
      NO_DEFAULT_PATH NO_CACHE REQUIRED)
    cmake_path(GET ${library}_file PARENT_PATH folder)
    target_include_directories(side_${name} SYSTEM PRIVATE ${folder}/../include)
    target_link_libraries(side_${name} PRIVATE ${${library}_file})
  endforeach()
  target_link_libraries(side_${name} PRIVATE rmsnorm::plugin ${arg_LIBRARIES})
endfunction()

add_side(library LIBRARIES ${CMAKE_DL_LIBS})
add_side(copy SOURCES ${PROJECT_SOURCE_DIR}/cli/run/plain_copy.c LIBRARIES OpenMP::OpenMP_C)
target_include_directories(side_copy PRIVATE ${PROJECT_SOURCE_DIR})
add_side(onednn PEER dnnl)
add_side(ggml PEER ggml-cpu ggml-base)
