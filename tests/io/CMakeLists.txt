if(NOT TARGET rmsnorm_io)
  return()
endif()

add_library(io_fixtures STATIC fixtures.c)
target_link_libraries(io_fixtures PUBLIC test_support rmsnorm::io)

foreach(name safetensors npy raw save pieces changes model mlx)
  rms_add_suite(io_${name} ${name}.c LIBRARIES io_fixtures)
endforeach()

# These replace the allocators and some of libc's functions, to fail each call in turn.
rms_add_suite(io_memory_faults memory_faults.c LIBRARIES io_fixtures PkgConfig::Jansson)
rms_add_suite(io_system_faults system_faults.c LIBRARIES io_fixtures)
set_target_properties(test_io_system_faults PROPERTIES ENABLE_EXPORTS ON)
