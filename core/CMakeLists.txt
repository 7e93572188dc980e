rms_add_library(rmsnorm rmsnorm system.c
  runtime/allocator.c runtime/dtypes.c runtime/errors.c runtime/text.c runtime/versions.c
  loader/file_name.c loader/list.c loader/plugin.c loader/search.c loader/select.c
  device/device.c device/host_copy.c device/lock.c device/memory.c device/open_devices.c
  device/scratch.c device/transfer.c
  tensor/dict.c tensor/layout.c tensor/overlap.c tensor/random.c tensor/tensor.c tensor/values.c
  call/args.c call/axes.c call/convention.c call/dispatch.c call/functions.c call/lower.c
  call/options.c call/packing.c call/passes.c call/plan.c call/resolve.c call/samples.c
  call/scratch.c call/shape.c
  module/load.c module/module.c module/norm.c module/parameters.c module/transaction.c)
target_compile_definitions(rmsnorm PRIVATE RMS_VERSION="${PROJECT_VERSION}")

if(RMSNORM_STATIC)
  rms_link_backend_into(rmsnorm cpu $<TARGET_FILE:rmsnorm_cpu_backend>)
  rms_link_backend_into(rmsnorm reference)
  target_compile_definitions(rmsnorm PRIVATE LINKED_ENTRIES=cpu_entry,reference_entry)
  target_link_libraries(rmsnorm PRIVATE ${static_link_flags})
else()
  target_link_libraries(rmsnorm PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  configure_file(private.map.in private.map @ONLY)
  target_link_options(rmsnorm PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/private.map)
  set_property(TARGET rmsnorm PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/private.map)
endif()
