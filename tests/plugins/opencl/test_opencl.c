/* The opencl backend from C: in an application's own context, and on a sample of cases. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <rmsnorm/check.h>

#include "suite.h"

static cl_command_queue own_queue(cl_command_queue_properties properties, cl_context *context) {
    cl_platform_id platform;
    cl_device_id id;
    CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL) == CL_SUCCESS);
    *context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    return clCreateCommandQueue(*context, id, properties, NULL);
}

TEST(an_applications_context_queue_and_buffer) {
    float values[] = {9, 3, -3, 3, 3, 9};
    cl_context context;
    cl_command_queue queue = own_queue(0, &context);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);

    rms_device *device, *again, *ours;
    OK(rms_device_adopt("opencl", queue, &device));
    OK(rms_device_adopt("opencl", queue, &again));
    OK(rms_device_open("opencl", &ours));
    CHECK(rms_device_location(again).index == rms_device_location(device).index + 1);
    const rms_external external = {.size = sizeof external,
                                   .location = rms_device_location(device),
                                   .buffer = {buffer, sizeof(float)},
                                   .dtype = RMS_F32,
                                   .shape = RMS_SHAPE(4)};
    rms_tensor *x;
    rms_module *norm;
    FAILS(rms_tensor_wrap(ours, &external, &x), RMS_ERROR_ARGUMENT, "opencl:0");
    OK(rms_tensor_wrap(device, &external, &x));
    OK(rms_norm_with_eps(device, RMS_SHAPE(4), 7, &norm));
    OK(rms_module_backward(norm, x, x, NULL, NULL)); /* whose scratch is in that context too */
    rms_module_eval(norm);
    OK(rms_module_forward(norm, x, x, NULL));
    CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
    CHECK(values[0] == 9 && values[1] == 0.75F && values[2] == -0.75F && values[5] == 9);

    rms_module_release(norm);
    rms_tensor_release(x);
    rms_device_release(device);
    rms_device_release(again);
    rms_device_release(ours);
    CHECK(clFinish(queue) == CL_SUCCESS);
    CHECK(!clReleaseMemObject(buffer) && !clReleaseCommandQueue(queue) &&
          !clReleaseContext(context));
}

TEST(a_queue_must_run_in_order) {
    cl_context context;
    cl_command_queue queue = own_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &context);
    rms_device *device;
    FAILS(rms_device_adopt("opencl", queue, &device), RMS_ERROR_ARGUMENT, "must run in order");
    CHECK(!clReleaseCommandQueue(queue) && !clReleaseContext(context));
}

/* Few enough for Oclgrind's race detector. */
TEST(a_sample_of_cases) {
    static rms_conform_report report;
    rms_device *device;
    OK(rms_device_open("opencl", &device));
    int passed = 0;
    for (int32_t number = 7; number < 4800; number += 299) {
        OK(rms_conform_with(&(rms_conform_args){.size = sizeof(rms_conform_args),
                                                .case_number = number,
                                                .device = device},
                            &report));
        CHECK_THAT(report.failed == 0, "%s: %s", report.case_text, report.findings[0].detail);
        passed += report.passed;
    }
    CHECK(passed >= 8);
    rms_device_release(device);
}
