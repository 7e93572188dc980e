# Built when RMSNORM_PEERS names a prefix that holds oneDNN and ggml. bench/run sets it.
find_package(OpenMP REQUIRED COMPONENTS C)

function(add_side name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(side_${name} MODULE ${name}.c ${arg_SOURCES})
  set_target_properties(side_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sides)
  target_include_directories(side_${name} SYSTEM PRIVATE ${RMSNORM_PEERS}/include)
  target_link_libraries(side_${name} PRIVATE rmsnorm::plugin ${arg_LIBRARIES})
endfunction()

add_side(library LIBRARIES rmsnorm::rmsnorm)
add_side(residual LIBRARIES rmsnorm::rmsnorm OpenMP::OpenMP_C)
add_side(bare LIBRARIES cpu_backend)
add_side(copy SOURCES ${PROJECT_SOURCE_DIR}/cli/host_copy.c LIBRARIES OpenMP::OpenMP_C)
target_include_directories(side_copy PRIVATE ${PROJECT_SOURCE_DIR}/cli)
add_side(onednn LIBRARIES ${RMSNORM_PEERS}/lib/libdnnl.so)
add_side(ggml LIBRARIES ${RMSNORM_PEERS}/lib/libggml-cpu.so ${RMSNORM_PEERS}/lib/libggml-base.so)
