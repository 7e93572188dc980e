/* Finds the devices, builds the kernels for one, and says what it can promise. */
#include "device.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 64, GROUP_SIZE = 128, LEAST_GROUP_SIZE = 16 };

static const unsigned char source[] = {
#include "source.inc" /* job.h, elements.cl and norm.cl */
};

rms_status status_of(cl_int result, const char *doing, rms_error *error) {
    if (result == CL_SUCCESS) return RMS_OK;
    const bool is_full = result == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                         result == CL_OUT_OF_HOST_MEMORY || result == CL_OUT_OF_RESOURCES ||
                         result == CL_INVALID_BUFFER_SIZE;
    return rms_fail(error, is_full ? RMS_ERROR_MEMORY : RMS_ERROR_DEVICE,
                    "cannot %s: OpenCL error %d", doing, result);
}

/* Those of every platform, with the GPUs first. */
static int32_t list_devices(cl_device_id found[MOST_DEVICES]) {
    cl_platform_id platforms[MOST_DEVICES];
    cl_uint platform_count = 0, count = 0;
    if (clGetPlatformIDs(MOST_DEVICES, platforms, &platform_count) != CL_SUCCESS) return 0;
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                    CL_DEVICE_TYPE_CPU};
    for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
        for (cl_uint p = 0; p < platform_count && p < MOST_DEVICES; p++) {
            cl_device_id ids[MOST_DEVICES];
            cl_uint more = 0;
            if (clGetDeviceIDs(platforms[p], types[t], MOST_DEVICES, ids, &more)) continue;
            for (cl_uint i = 0; i < more && i < MOST_DEVICES && count < MOST_DEVICES; i++) {
                cl_uint earlier = 0; /* a simulator claims every type */
                while (earlier < count && found[earlier] != ids[i]) earlier++;
                if (earlier == count) found[count++] = ids[i];
            }
        }
    }
    return (int32_t)count;
}

rms_status count_devices(int32_t *count, rms_error *error) {
    cl_device_id ids[MOST_DEVICES];
    *count = list_devices(ids);
    if (*count > 0) return RMS_OK;
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "OpenCL finds no device: install your GPU's driver, or PoCL");
}

static cl_device_fp_config abilities(cl_device_id id, cl_device_info of_which_dtype) {
    cl_device_fp_config config = 0;
    (void)clGetDeviceInfo(id, of_which_dtype, sizeof config, &config, NULL);
    return config;
}

/* Returns whether the kernels may use f64. */
static bool describe(cl_device_id id, rms_device_info *info) {
    const cl_device_fp_config f32 = abilities(id, CL_DEVICE_SINGLE_FP_CONFIG);
    const bool has_fma = f32 & CL_FP_FMA, has_subnormals = f32 & CL_FP_DENORM;
    const bool has_f64 = abilities(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_GROUPS;
    info->promises = has_f64 && has_fma ? RMS_PROMISE_ACCURATE : 0;
    if (!has_subnormals) {
        info->promises |= RMS_FLUSHES_SUBNORMALS;
    } else if (info->promises) {
        info->promises |= RMS_PROMISE_FULL_RANGE | RMS_PROMISE_SAME_BITS;
    }
    char name[256] = "";
    (void)clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    (void)snprintf(info->description, sizeof info->description, "%.80s%s%s%s", name,
                   has_fma ? "" : ", no fma", has_subnormals ? "" : ", no subnormals",
                   has_f64 ? "" : ", no f64");
    return has_f64;
}

static void release_kernels(device *on) {
    for (int k = 0; k < KERNELS; k++) {
        if (on->kernels[k]) clReleaseKernel(on->kernels[k]);
        on->kernels[k] = NULL;
    }
}

/* Leaves in `most` the largest work-group that all of the kernels can have. */
static rms_status build(device *on, bool has_f64, size_t *most, rms_error *error) {
    static const char *const names[KERNELS] = {"forward", "backward", "finish_dweight",
                                               "copy_elements"};
    /* Asking for correct rounding fails the build on a device that does not offer it. */
    const bool rounds_correctly =
        abilities(on->id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    char options[128], *log = NULL;
    (void)snprintf(options, sizeof options, "-w -DGROUP_SIZE=%zu%s%s", on->group_size,
                   has_f64 ? " -DHAS_F64" : "",
                   rounds_correctly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    const char *text = (const char *)source;
    cl_int result;
    cl_program program =
        clCreateProgramWithSource(on->context, 1, &text, &(size_t){sizeof source}, &result);
    if (!result) result = clBuildProgram(program, 1, &on->id, options, NULL, NULL);
    for (int k = 0; k < KERNELS && !result; k++) {
        size_t size = 0;
        on->kernels[k] = clCreateKernel(program, names[k], &result);
        if (!result)
            result = clGetKernelWorkGroupInfo(on->kernels[k], on->id, CL_KERNEL_WORK_GROUP_SIZE,
                                              sizeof size, &size, NULL);
        if (size < *most) *most = size;
    }
    rms_status status = status_of(result, "build the kernels", error);
    size_t bytes = 0;
    if (result == CL_BUILD_PROGRAM_FAILURE &&
        !clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes) &&
        (log = calloc(bytes + 1, 1)) &&
        !clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL))
        status = rms_fail(error, RMS_ERROR_UNAVAILABLE, "cannot build the kernels: %s", log);
    free(log);
    if (program) clReleaseProgram(program);
    return status;
}

/* The bits are the same for any size of work-group, so a small device gets a smaller one. */
static rms_status build_to_fit(device *on, bool has_f64, rms_error *error) {
    for (on->group_size = GROUP_SIZE; on->group_size >= LEAST_GROUP_SIZE; on->group_size /= 2) {
        size_t most = on->group_size;
        const rms_status status = build(on, has_f64, &most, error);
        if (status || most == on->group_size) return status;
        release_kernels(on);
    }
    return rms_fail(error, RMS_ERROR_UNAVAILABLE, "its work-groups are smaller than %d",
                    LEAST_GROUP_SIZE);
}

/* Both ways to open a device end here. */
rms_status adopt_queue(void *queue, rms_device_info *info, void **state, rms_error *error) {
    device *on = calloc(1, sizeof *on);
    if (!on) return status_of(CL_OUT_OF_HOST_MEMORY, "open the device", error);
    pthread_mutex_init(&on->launching, NULL);
    cl_command_queue_properties properties = 0;
    cl_context context = NULL;
    cl_int result = clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(void *), &context, NULL);
    if (!result && !(result = clRetainContext(context))) on->context = context;
    if (!result && !(result = clRetainCommandQueue(queue))) on->queue = queue;
    if (!result)
        result = clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(void *), &on->id, NULL);
    if (!result)
        result =
            clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    rms_status status = status_of(result, "use the queue", error);
    if (!status && properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        status = rms_fail(error, RMS_ERROR_ARGUMENT, "the queue must run in order");
    if (!status) status = build_to_fit(on, describe(on->id, info), error);
    if (status) {
        close_device(on);
    } else {
        *state = on;
    }
    return status;
}

rms_status open_device(int32_t index, rms_device_info *info, void **state, rms_error *error) {
    cl_device_id ids[MOST_DEVICES];
    if (index >= list_devices(ids)) return status_of(CL_DEVICE_NOT_FOUND, "find it", error);
    cl_int result;
    cl_context context = clCreateContext(NULL, 1, &ids[index], NULL, NULL, &result);
    if (result) return status_of(result, "create a context", error);
    cl_command_queue queue = clCreateCommandQueue(context, ids[index], 0, &result);
    const rms_status status = result ? status_of(result, "create a queue", error)
                                     : adopt_queue(queue, info, state, error);
    if (!result) clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return status;
}

void close_device(void *state) {
    device *on = state;
    release_kernels(on);
    if (on->queue) clReleaseCommandQueue(on->queue);
    if (on->context) clReleaseContext(on->context);
    pthread_mutex_destroy(&on->launching);
    free(on);
}
