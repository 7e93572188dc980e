rms_add_library(rmsnorm rmsnorm
  runtime.c search.c loader.c select.c open_devices.c device_lock.c device.c
  memory.c host_copy.c scratch.c layout.c overlap.c tensor.c tensor_values.c dict.c
  functions.c resolve.c validate.c packing.c dispatch.c
  module.c module_state.c norm.c)
target_compile_definitions(rmsnorm PRIVATE RMS_VERSION="${PROJECT_VERSION}")
target_link_libraries(rmsnorm PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# For a one-row call: GCC would clear the request with `rep stos`, which takes 15 ns to start.
set_source_files_properties(validate.c PROPERTIES COMPILE_OPTIONS -fno-builtin-memset)
