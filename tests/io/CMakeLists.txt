if(NOT TARGET rmsnorm_io)
  return()
endif()

add_library(io_fixtures STATIC fixtures.c)
target_include_directories(io_fixtures PUBLIC .)
target_link_libraries(io_fixtures PUBLIC test_support rmsnorm::io)

foreach(path support/test_input_file files/test_load files/test_save files/formats/test_npy
    files/formats/test_raw files/formats/test_safetensors models/transformers/test_mlx
    models/transformers/test_convention)
  string(REGEX REPLACE ".*test_" "" name ${path})
  rms_add_suite(io_${name} ${path}.c LIBRARIES io_fixtures)
endforeach()

# These replace the allocators and some of libc's functions, to fail each call in turn.
rms_add_suite(io_memory_faults test_memory_faults.c LIBRARIES io_fixtures PkgConfig::Jansson)
rms_add_suite(io_system_faults test_system_faults.c LIBRARIES io_fixtures)
set_target_properties(test_io_system_faults PROPERTIES ENABLE_EXPORTS ON)
