/* The opencl backend works in an application's own context, on that application's queue and
 * buffers. */
#include <CL/cl.h>

#include "suite.h"

typedef struct application {
    cl_context context;
    cl_command_queue queue;
} application;

static application start_application(cl_command_queue_properties properties) {
    cl_platform_id platform;
    cl_device_id id;
    REQUIRE(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL) == CL_SUCCESS);
    application app = {.context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL)};
    app.queue = clCreateCommandQueue(app.context, id, properties, NULL);
    REQUIRE(app.queue);
    return app;
}

/* The backend must have left the application's own references alone. */
static void end_application(application app) {
    CHECK(clFinish(app.queue) == CL_SUCCESS);
    CHECK(clReleaseCommandQueue(app.queue) == CL_SUCCESS);
    CHECK(clReleaseContext(app.context) == CL_SUCCESS);
}

TEST(each_adoption_is_a_device_of_its_own) {
    const application app = start_application(0);
    rms_device *first, *second;
    OK(rms_device_adopt("opencl", app.queue, &first));
    OK(rms_device_adopt("opencl", app.queue, &second));
    CHECK(rms_device_location(second).index == rms_device_location(first).index + 1);
    rms_device_release(first);
    rms_device_release(second);
    end_application(app);
}

/* x is the middle four values. Their mean square is 9, so with an eps of 7 they are divided
 * by 4. */
TEST(it_normalizes_part_of_an_applications_buffer_in_place) {
    float values[] = {9, 3, -3, 3, 3, 9};
    const application app = start_application(0);
    cl_mem buffer = clCreateBuffer(app.context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    rms_device *adopted, *in_other_context;
    OK(rms_device_adopt("opencl", app.queue, &adopted));
    OK(rms_device_open("opencl", &in_other_context));

    const rms_external external = {.size = sizeof external,
                                   .location = rms_device_location(adopted),
                                   .buffer = {buffer, sizeof(float)},
                                   .dtype = RMS_F32,
                                   .shape = RMS_SHAPE(4)};
    rms_tensor *x;
    FAILS(rms_tensor_wrap(in_other_context, &external, &x), RMS_ERROR_ARGUMENT, "opencl:0");
    OK(rms_tensor_wrap(adopted, &external, &x));

    rms_module *norm;
    OK(rms_norm_with_eps(adopted, RMS_SHAPE(4), 7, &norm));
    OK(rms_module_backward(norm, x, x, NULL, NULL)); /* its scratch must be in that context too */
    rms_module_eval(norm);
    OK(rms_module_forward(norm, x, x, NULL));
    CHECK(clEnqueueReadBuffer(app.queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL,
                              NULL) == CL_SUCCESS);
    const float expected[] = {9, 0.75F, -0.75F, 0.75F, 0.75F, 9};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) CHECK(values[i] == expected[i]);

    rms_module_release(norm);
    rms_tensor_release(x);
    rms_device_release(adopted);
    rms_device_release(in_other_context);
    CHECK(clReleaseMemObject(buffer) == CL_SUCCESS);
    end_application(app);
}

TEST(a_queue_must_run_in_order) {
    const application app = start_application(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    rms_device *device;
    FAILS(rms_device_adopt("opencl", app.queue, &device), RMS_ERROR_ARGUMENT, "must run in order");
    end_application(app);
}
