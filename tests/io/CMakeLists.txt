# interop/ needs PyTorch and transformers, so the python stage of .ci/run runs it, not CTest.
if(NOT TARGET rmsnorm_io)
  return()
endif()

add_library(io_fixtures STATIC
  fixtures/gguf.c fixtures/models.c fixtures/scratch.c fixtures/tensor_files.c)
target_include_directories(io_fixtures PUBLIC .)
target_link_libraries(io_fixtures PUBLIC test_support rmsnorm::io)
add_dependencies(io_fixtures rmsnorm-reference)

# One suite for each folder of io/. scripts/coverage runs the tests whose names start with io_.
foreach(folder support files models)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/test_*.c)
  rms_add_suite(io_${folder} ${sources} LIBRARIES io_fixtures)
endforeach()

# These replace the allocators and some of libc's functions, so each is a program of its own.
rms_add_suite(io_memory_faults test_memory_faults.c LIBRARIES io_fixtures PkgConfig::Jansson)
rms_add_suite(io_system_faults test_system_faults.c LIBRARIES io_fixtures)
set_target_properties(test_io_system_faults PROPERTIES ENABLE_EXPORTS ON)
