#include "device.h"

#include <stdio.h>
#include <stdlib.h>

#include "errors.h"

/* --- Listing devices --- */

enum { MAX_PLATFORMS = 64, MAX_DEVICES = 64 };

typedef struct device_list {
    cl_device_id ids[MAX_DEVICES];
    int32_t count;
} device_list;

/* A device can turn up more than once, because a simulator claims to be of every type. */
static void add_device_once(device_list *list, cl_device_id id) {
    for (int32_t i = 0; i < list->count; i++) {
        if (list->ids[i] == id) return;
    }
    if (list->count < MAX_DEVICES) list->ids[list->count++] = id;
}

static void add_devices(device_list *list, cl_platform_id platform, cl_device_type type) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, type, MAX_DEVICES, ids, &count) != CL_SUCCESS) return;
    for (cl_uint i = 0; i < count && i < MAX_DEVICES; i++) add_device_once(list, ids[i]);
}

static device_list list_devices(void) {
    static const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                           CL_DEVICE_TYPE_CPU};
    device_list list = {.count = 0};
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) return list;
    for (size_t type = 0; type < sizeof types / sizeof *types; type++) {
        for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++)
            add_devices(&list, platforms[i], types[type]);
    }
    return list;
}

rms_status count_devices(int32_t *count, rms_error *error) {
    *count = list_devices().count;
    if (*count > 0) return RMS_OK;
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "OpenCL finds no device: install your GPU's driver, or PoCL");
}

/* --- What a device can do --- */

/* A device that does not answer is taken to have nothing. */
static arithmetic arithmetic_of(cl_device_id id) {
    cl_device_fp_config f32 = 0, f64 = 0;
    (void)clGetDeviceInfo(id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof f32, &f32, NULL);
    (void)clGetDeviceInfo(id, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof f64, &f64, NULL);
    return (arithmetic){.has_fma = f32 & CL_FP_FMA,
                        .has_subnormals = f32 & CL_FP_DENORM,
                        .has_correct_rounding = f32 & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
                        .has_f64 = f64 != 0};
}

/* `rmsnorm conform` holds a device to exactly what it says here. docs/reference/numerics.md has the
 * rules. */
static uint32_t promises_of(arithmetic offered) {
    const bool is_accurate = offered.has_fma && offered.has_f64;
    uint32_t promises = 0;
    if (is_accurate) promises |= RMS_PROMISE_ACCURATE;
    if (is_accurate && offered.has_subnormals)
        promises |= RMS_PROMISE_FULL_RANGE | RMS_PROMISE_SAME_BITS;
    if (!offered.has_subnormals) promises |= RMS_FLUSHES_SUBNORMALS;
    return promises;
}

static void describe_device(cl_device_id id, arithmetic offered, rms_device_info *info) {
    /* A call that needs any other feature, such as f64 operands, never reaches this backend. */
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_GROUPS | RMS_FEATURE_BIAS | RMS_FEATURE_L2 | RMS_FEATURE_FACTOR |
                     RMS_FEATURE_ACTIVATION | RMS_FEATURE_CHANNELS_FIRST | RMS_FEATURE_MODULATION |
                     RMS_FEATURE_EXACT_SUM;
    info->promises = promises_of(offered);

    char name[256] = "";
    (void)clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    (void)snprintf(info->description, sizeof info->description, "%.80s%s%s%s", name,
                   offered.has_fma ? "" : ", no fma",
                   offered.has_subnormals ? "" : ", no subnormals",
                   offered.has_f64 ? "" : ", no f64");
}

/* --- Opening and closing --- */

/* Takes the device and the context from a queue, and retains the queue and the context. A field is
 * set only once it has been retained, so that close_device can clean up after a failure. */
static rms_status take_queue(opencl_device *device, cl_command_queue queue, rms_error *error) {
    cl_command_queue_properties properties = 0;
    cl_context context = NULL;
    cl_int result =
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (result == CL_SUCCESS)
        result = clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(void *), &device->id, NULL);
    if (result == CL_SUCCESS)
        result = clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(void *), &context, NULL);
    if (result != CL_SUCCESS) return status_of(result, "use the queue", error);
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return rms_fail(error, RMS_ERROR_ARGUMENT,
                        "the queue must run in order: create it without "
                        "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE");

    result = clRetainContext(context);
    if (result != CL_SUCCESS) return status_of(result, "retain the context", error);
    device->context = context;
    result = clRetainCommandQueue(queue);
    if (result != CL_SUCCESS) return status_of(result, "retain the queue", error);
    device->default_queue = queue;
    return RMS_OK;
}

rms_status adopt_queue(void *queue, rms_device_info *info, void **state, rms_error *error) {
    opencl_device *device = calloc(1, sizeof *device);
    if (!device) return rms_fail(error, RMS_ERROR_MEMORY, "cannot allocate the device's state");
    program_init(&device->program);

    rms_status status = take_queue(device, queue, error);
    if (status == RMS_OK) {
        const arithmetic offered = arithmetic_of(device->id);
        describe_device(device->id, offered, info);
        status = program_build(&device->program, device->context, device->id, offered, error);
    }
    if (status != RMS_OK) {
        close_device(device);
        return status;
    }
    *state = device;
    return RMS_OK;
}

/* This makes a context and a queue, and then adopts them as it would an application's. */
rms_status open_device(int32_t index, rms_device_info *info, void **state, rms_error *error) {
    const device_list list = list_devices();
    if (index >= list.count) return status_of(CL_DEVICE_NOT_FOUND, "find the device", error);
    cl_device_id id = list.ids[index];

    cl_int result;
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, &result);
    if (result != CL_SUCCESS) return status_of(result, "create a context", error);
    cl_command_queue queue = clCreateCommandQueue(context, id, 0, &result);
    rms_status status = status_of(result, "create a queue", error);
    if (status == RMS_OK) {
        status = adopt_queue(queue, info, state, error);
        clReleaseCommandQueue(queue);
    }
    clReleaseContext(context);
    return status;
}

void close_device(void *state) {
    opencl_device *device = state;
    program_destroy(&device->program);
    if (device->default_queue) clReleaseCommandQueue(device->default_queue);
    if (device->context) clReleaseContext(device->context);
    free(device);
}

cl_command_queue queue_of(const opencl_device *device, void *stream) {
    return stream ? stream : device->default_queue;
}
