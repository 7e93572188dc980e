#include "program.h"

#include <stdio.h>
#include <stdlib.h>

#include "errors.h"
#include "kernels/params.h"

_Static_assert(sizeof(long) == sizeof(cl_long), "kernels/params.h needs a long of 64 bits");

enum {
    PREFERRED_WORK_GROUP_SIZE = 128,
    MIN_WORK_GROUP_SIZE = 16, /* a row's sum needs a work-item for each of its 16 lanes */
    MAX_WORK_GROUPS = 1 << 20 /* in one launch; a kernel loops over any more */
};

/* CMakeLists.txt makes this from the files in kernels/. */
static const unsigned char kernel_text[] = {
#include "kernel_text.inc"
};

static const char *const kernel_names[KERNEL_COUNT] = {[FORWARD_KERNEL] = "forward",
                                                       [BACKWARD_KERNEL] = "backward",
                                                       [FINISH_SUMS_KERNEL] = "finish_sums",
                                                       [COPY_KERNEL] = "copy_elements"};

/* --- Building --- */

void program_init(program *self) {
    *self = (program){.work_group_size = PREFERRED_WORK_GROUP_SIZE};
    pthread_mutex_init(&self->launch_lock, NULL);
}

static void release_kernels(program *self) {
    for (kernel_id id = 0; id < KERNEL_COUNT; id++) {
        if (self->kernels[id]) clReleaseKernel(self->kernels[id]);
        self->kernels[id] = NULL;
    }
}

void program_destroy(program *self) {
    release_kernels(self);
    pthread_mutex_destroy(&self->launch_lock);
}

/* Puts the compiler's own words into the error, if the driver gives them. */
static rms_status fail_with_build_log(cl_program built, cl_device_id device, rms_error *error) {
    size_t size = 0;
    (void)clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) (void)clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    const rms_status status = rms_fail(error, RMS_ERROR_UNAVAILABLE, "cannot build the kernels: %s",
                                       log && *log ? log : "the driver gives no reason");
    free(log);
    return status;
}

/* Builds the kernels for work-groups of the program's current size. */
static rms_status build_kernels(program *self, cl_context context, cl_device_id device,
                                arithmetic offered, rms_error *error) {
    /* Asking for correct rounding fails the build on a device that does not offer it. */
    char options[128];
    (void)snprintf(options, sizeof options, "-w -DWORK_GROUP_SIZE=%zu%s%s", self->work_group_size,
                   offered.has_f64 ? " -DHAS_F64" : "",
                   offered.has_correct_rounding ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    const char *text = (const char *)kernel_text;
    const size_t length = sizeof kernel_text;
    cl_int result;
    cl_program built = clCreateProgramWithSource(context, 1, &text, &length, &result);
    if (result != CL_SUCCESS) return status_of(result, "build the kernels", error);

    result = clBuildProgram(built, 1, &device, options, NULL, NULL);
    for (kernel_id id = 0; id < KERNEL_COUNT && result == CL_SUCCESS; id++)
        self->kernels[id] = clCreateKernel(built, kernel_names[id], &result);
    const rms_status status = result == CL_BUILD_PROGRAM_FAILURE
                                  ? fail_with_build_log(built, device, error)
                                  : status_of(result, "build the kernels", error);
    clReleaseProgram(built); /* the kernels keep it alive */
    return status;
}

/* Finds whether the device can run every kernel in work-groups of the size it was built for. */
static cl_int check_fit(const program *self, cl_device_id device, bool *fits) {
    *fits = true;
    for (kernel_id id = 0; id < KERNEL_COUNT; id++) {
        size_t largest = 0;
        const cl_int result = clGetKernelWorkGroupInfo(
            self->kernels[id], device, CL_KERNEL_WORK_GROUP_SIZE, sizeof largest, &largest, NULL);
        if (result != CL_SUCCESS) return result;
        if (largest < self->work_group_size) *fits = false;
    }
    return CL_SUCCESS;
}

/* The bits are the same for any size of work-group, so a small device gets a smaller one. */
rms_status program_build(program *self, cl_context context, cl_device_id device, arithmetic offered,
                         rms_error *error) {
    for (; self->work_group_size >= MIN_WORK_GROUP_SIZE; self->work_group_size /= 2) {
        const rms_status status = build_kernels(self, context, device, offered, error);
        if (status != RMS_OK) return status;
        bool fits;
        const cl_int result = check_fit(self, device, &fits);
        if (result != CL_SUCCESS) return status_of(result, "ask for the work-group size", error);
        if (fits) return RMS_OK;
        release_kernels(self);
    }
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "the kernels need work-groups of %d work-items, and this device's are smaller",
                    MIN_WORK_GROUP_SIZE);
}

/* --- Launching --- */

static cl_int set_arguments(cl_kernel kernel, const kernel_launch *launch) {
    cl_int result = clSetKernelArg(kernel, 0, launch->params_size, launch->params);
    for (cl_uint i = 0; i < launch->buffer_count && result == CL_SUCCESS; i++)
        result = clSetKernelArg(kernel, 1 + i, sizeof(void *), &launch->buffers[i]);
    return result;
}

cl_int program_launch(program *self, cl_command_queue queue, const kernel_launch *launch) {
    cl_kernel kernel = self->kernels[launch->kernel];
    const int64_t work_groups =
        launch->work_groups < MAX_WORK_GROUPS ? launch->work_groups : MAX_WORK_GROUPS;
    const size_t work_items = (size_t)work_groups * self->work_group_size;

    /* Queueing a kernel copies its arguments, so the lock can end there. */
    pthread_mutex_lock(&self->launch_lock);
    cl_int result = set_arguments(kernel, launch);
    if (result == CL_SUCCESS)
        result = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work_items, &self->work_group_size,
                                        0, NULL, NULL);
    pthread_mutex_unlock(&self->launch_lock);

    /* Without a flush, a driver may hold the work back until somebody waits for it. */
    return result == CL_SUCCESS ? clFlush(queue) : result;
}

int64_t work_groups_for(const program *self, int64_t elements) {
    const int64_t size = (int64_t)self->work_group_size;
    return (elements + size - 1) / size;
}

/* This has no default, so that the compiler warns here when the library gains a dtype. */
long kernel_dtype(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F32: return F32;
    case RMS_BF16: return BF16;
    case RMS_F16: return F16;
    case RMS_F64: /* never comes, since no device declares it */
    case RMS_DTYPE_NONE: break;
    }
    return ABSENT;
}
