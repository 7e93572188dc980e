if(NOT TARGET rmsnorm-opencl OR NOT RMSNORM_TOOLS)
  return()
endif()
find_package(OpenCL REQUIRED QUIET)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(original ${PROJECT_SOURCE_DIR}/plugins/opencl)
set(variants ${CMAKE_CURRENT_BINARY_DIR}/variants)
set(environment "POCL_DEVICES=pthread pthread" POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>
  VARIANTS=${variants} EXAMPLE=$<TARGET_FILE:example_normalize>)

# The backend with `text` replaced in one file, as variants/NAME.so.
function(add_variant name file text replacement)
  file(GLOB sources ${original}/*.[ch] ${original}/*.cl)
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME copy)
    file(READ ${source} code)
    if(copy STREQUAL file)
      string(FIND "${code}" "${text}" position)
      if(position LESS 0)
        message(FATAL_ERROR "${file} no longer has the text that ${name} replaces: ${text}")
      endif()
      string(REPLACE "${text}" "${replacement}" code "${code}")
    endif()
    file(CONFIGURE OUTPUT ${variants}/${name}/${copy} CONTENT "@code@" @ONLY)
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  add_opencl_backend(${name} ${variants}/${name})
  target_compile_options(${name} PRIVATE -w -O0)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${variants} EXPORT_COMPILE_COMMANDS OFF)
endfunction()

set(norm "    arguments given = {.job_size")
add_variant(refuses_bf16 launch.c "${norm}"
  "if (call->x->dtype == RMS_BF16) return RMS_ERROR_UNSUPPORTED; ${norm}")
add_variant(cap_of_the_row launch.c "cap * (call->width / call->groups)" "cap * call->width")
add_variant(leaks_on_free plugin.c "clReleaseMemObject(handle);" "")
add_variant(constant_cap launch.c "cap > 256 &&" "cap > 8192 &&")
add_variant(wrong_floor launch.c "cap > 256 &&" "cap > 128 &&")
add_variant(ignores_stream device.h "stream ? stream : on->queue" "on->queue")
add_variant(copy_ignores_stream launch.c "launch(on, copy->stream," "launch(on, NULL,")
add_variant(blocks launch.c "return status_of(result, \"queue the norm\""
  "if (call->y) clFinish(queue_of(on, call->stream)); return status_of(result, \"\"")
add_variant(hasty_synchronize plugin.c "clFinish" "clFlush")
add_variant(shared_arguments launch.c "    if (!result)\n        result = clEnqueue"
  "pthread_mutex_unlock(&on->launching); usleep(100); pthread_mutex_lock(&on->launching);
   if (!result) result = clEnqueue")
add_variant(shared_queue device.c "    cl_command_queue queue = clCreateCommandQueue(context, ids[index], 0, &result);"
  "static cl_command_queue queue;
   if (!queue) queue = clCreateCommandQueue(context, ids[index], 0, &result);
   clRetainCommandQueue(queue);")
add_variant(wrong_second_device device.c "    if (!result) clReleaseCommandQueue(queue);"
  "if (index) ((device *)*state)->group_size /= 2; clReleaseCommandQueue(queue);")
add_variant(reuses_buffers plugin.c "    clReleaseMemObject(handle);"
  "clEnqueueFillBuffer(((device *)state)->queue, handle, \"\", 1, 0, ({ size_t size;
       clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof size, &size, NULL); size < 1 << 20 ? size : 1; }),
       0, NULL, NULL);
   clReleaseMemObject(handle);")
add_variant(leaks launch.c "${norm}" "clCreateBuffer(on->context, 0, 64, NULL, NULL); ${norm}")
add_variant(zeros_from_f16 launch.c "return queue_elements(state, copy, NULL, error);"
  "return queue_elements(state, copy,
       copy->source.dtype == RMS_F16 && copy->target.dtype == RMS_BF16 ? &(float){0} : NULL, error);")
add_variant(short_offsets launch.c "= each->buffer.offset /" "= (int)(each->buffer.offset / rms_dtype_size(each->dtype)) + 0 /")
add_variant(flushes_silently device.c "\"-w " "\"-w -cl-denorms-are-zero ")

add_variant(slow_copy launch.c "    copy_job job =" "usleep(50000); copy_job job =")

add_variant(prints_options device.c "    const char *text =" "fputs(options, stderr); const char *text =")

# Weaker devices than PoCL's.
add_variant(no_f64 device.c "CL_DEVICE_DOUBLE_FP_CONFIG) != 0" "CL_DEVICE_DOUBLE_FP_CONFIG) == 0")
set(original ${variants}/flushes_silently)
add_variant(no_subnormals device.c "f32 & CL_FP_DENORM" "false")
set(original ${variants}/prints_options)
add_variant(no_correct_rounding device.c "& CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT" "& 0")

rms_add_suite(opencl test_opencl.c LIBRARIES rmsnorm::check OpenCL::OpenCL)
set_property(TEST opencl PROPERTY ENVIRONMENT ${environment})
foreach(group Conformance Faults WeakerDevices)
  string(TOLOWER opencl_${group} name)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_opencl_command.py ${group})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${environment})
endforeach()

find_program(CLANG clang)
if(CLANG)
  add_test(NAME opencl_ir COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_ir.py)
  set_property(TEST opencl_ir PROPERTY ENVIRONMENT CLANG=${CLANG})
endif()

find_program(OCLGRIND oclgrind)
if(OCLGRIND)
  add_test(NAME opencl_races
    COMMAND ${OCLGRIND} --data-races --uniform-writes $<TARGET_FILE:test_opencl> a_sample_of_cases)
  set_property(TEST opencl_races PROPERTY FAIL_REGULAR_EXPRESSION "Kernel: |divergence")
endif()
