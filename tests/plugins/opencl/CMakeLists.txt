if(NOT TARGET rmsnorm-opencl OR NOT TARGET rmsnorm_command)
  return()
endif()
find_package(OpenCL REQUIRED QUIET)
include(${PROJECT_SOURCE_DIR}/tests/support/ReplaceText.cmake)
set(plugin ${PROJECT_SOURCE_DIR}/plugins/opencl)
set(plugin_build ${PROJECT_BINARY_DIR}/plugins/opencl)
set(variants ${CMAKE_CURRENT_BINARY_DIR}/variants)

# --- Variants of the backend, each with a little of its source replaced ---

# PoCL takes seconds to compile the kernels for each new text, build option or work-group size. So a
# variant changes only the host's code wherever that will do.

# A variant links its changed files, and takes all the others from this archive.
get_target_property(sources rmsnorm-opencl SOURCES)
list(TRANSFORM sources PREPEND ${plugin}/)
add_library(opencl_unchanged STATIC ${sources})
target_include_directories(opencl_unchanged PUBLIC ${plugin} ${plugin_build})
target_compile_definitions(opencl_unchanged PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_compile_options(opencl_unchanged PUBLIC -w -O0)
target_link_libraries(opencl_unchanged PUBLIC rmsnorm::plugin OpenCL::OpenCL Threads::Threads m)
target_link_options(opencl_unchanged INTERFACE LINKER:--undefined=rms_plugin_entry)
set_target_properties(opencl_unchanged PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Replaces `text` in one more file of the variant variants/NAME.so. The first call creates that.
function(vary name file text replacement)
  if(NOT TARGET ${name})
    add_library(${name} MODULE)
    target_link_libraries(${name} PRIVATE opencl_unchanged)
    set_target_properties(${name} PROPERTIES
      PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${variants} EXPORT_COMPILE_COMMANDS OFF)
  endif()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/sources/${name}/${file})
  rms_copy_with_replacement(${plugin}/${file} ${copy} "${text}" "${replacement}")
  target_sources(${name} PRIVATE ${copy})
endfunction()

# Puts `code` in front of `text`.
function(insert name file text code)
  vary(${name} ${file} "${text}" "${code}\n${text}")
endfunction()

# Faults in what is computed. test_planted_faults.py says how each must be reported.
set(start_of_a_call "const norm_params params = params_of(call)")
insert(refuses_bf16 norm.c "${start_of_a_call}"
  "if (call->x->dtype == RMS_BF16) return RMS_ERROR_UNSUPPORTED;")
vary(cap_of_the_row norm.c "cap * group_width" "cap * call->width")
vary(constant_cap norm.c "cap > SMALLEST_CAP" "cap > LARGEST_CAP")
vary(wrong_floor norm.c "cap > SMALLEST_CAP" "cap > SMALLEST_CAP / 2")
vary(short_offsets norm.c "operand->buffer.offset / rms_dtype_size(operand->dtype)"
  "(int)(operand->buffer.offset / rms_dtype_size(operand->dtype))")
insert(zeros_from_f16 copy.c "params.source = side_of(&copy->source)"
  "if (copy->source.dtype == RMS_F16 && copy->target.dtype == RMS_BF16)
       return queue_fill(state, copy, 0, error);")
insert(wrong_second_device device.c "clReleaseCommandQueue(queue)"
  "if (index > 0) ((opencl_device *)*state)->id = NULL;")
insert(wrong_second_device norm.c "${start_of_a_call}"
  "if (!((opencl_device *)state)->id) return RMS_OK;")
vary(flushes_silently program.c "\"-w " "\"-w -cl-denorms-are-zero ")

# Faults with streams and threads.
vary(ignores_stream device.c "stream ? stream : device->default_queue" "device->default_queue")
vary(copy_ignores_stream copy.c "queue_of(device, copy->stream)" "queue_of(device, NULL)")
insert(blocks norm.c "return status_of(result, \"queue forward\""
  "clFinish(queue_of(device, call->stream));")
vary(hasty_synchronize streams.c "clFinish" "clFlush")
vary(shared_arguments program.c "result = set_arguments(kernel, launch)"
  "result = set_arguments(kernel, launch);
   pthread_mutex_unlock(&self->launch_lock); usleep(100); pthread_mutex_lock(&self->launch_lock)")
vary(shared_queue device.c "cl_command_queue queue = clCreateCommandQueue(context, id, 0, &result)"
  "static cl_command_queue queue;
   if (!queue) queue = clCreateCommandQueue(context, id, 0, &result);
   clRetainCommandQueue(queue)")

# Faults with memory. The last one clears a freed buffer at once, as handing it out again would.
insert(leaks norm.c "${start_of_a_call}"
  "clCreateBuffer(((opencl_device *)state)->context, 0, 64, NULL, NULL);")
vary(leaks_on_free memory.c "clReleaseMemObject(handle)" "")
insert(reuses_buffers memory.c "clReleaseMemObject(handle)"
  "size_t size;
   clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof size, &size, NULL);
   if (size >= 1 << 20) size = 1;
   clEnqueueFillBuffer(queue_of(state, NULL), handle, \"\", 1, 0, size, 0, NULL, NULL);")

# Devices that are right, but weaker or slower than PoCL's.
insert(slow_copy copy.c "copy_params params = params_of(copy)" "usleep(50000);")
vary(no_f64 device.c "f64 != 0" "false")
vary(no_subnormals device.c "f32 & CL_FP_DENORM" "false")
vary(no_subnormals program.c "\"-w " "\"-w -cl-denorms-are-zero ")
vary(no_correct_rounding device.c "f32 & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT" "false")
foreach(name no_correct_rounding prints_options)
  insert(${name} program.c "const char *text =" "fputs(options, stderr);")
endforeach()

# --- The tests ---

set(environment "POCL_DEVICES=pthread pthread" POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command> EXAMPLE=$<TARGET_FILE:example_normalize>
  VARIANTS=${variants})

rms_add_suite(opencl_device test_device.c LIBRARIES OpenCL::OpenCL)
target_compile_definitions(test_opencl_device PRIVATE CL_TARGET_OPENCL_VERSION=120)
rms_add_suite(opencl_kernels test_kernels.c LIBRARIES rmsnorm::check)
set_property(TEST opencl_device opencl_kernels PROPERTY ENVIRONMENT ${environment})

rms_add_pytest(opencl_conformance test_conformance.py ENVIRONMENT ${environment})
rms_add_pytest(opencl_faults test_planted_faults.py ENVIRONMENT ${environment})
rms_add_pytest(opencl_weaker_devices test_weaker_devices.py ENVIRONMENT ${environment})

find_program(CLANG clang)
if(CLANG)
  rms_add_pytest(opencl_ir test_kernel_ir.py
    ENVIRONMENT CLANG=${CLANG} KERNEL_TEXT=${plugin_build}/kernel_text.inc)
endif()

# Oclgrind prints what it finds, but does not change the exit status. Its time grows with the
# work-items, so it plays a small device, for which the backend must also shrink its work-groups.
find_program(OCLGRIND oclgrind)
if(OCLGRIND)
  add_test(NAME opencl_races COMMAND ${OCLGRIND} --data-races --uniform-writes --max-wgsize 32
    $<TARGET_FILE:test_opencl_kernels>)
  set_property(TEST opencl_races PROPERTY FAIL_REGULAR_EXPRESSION "Kernel: |divergence")
endif()
