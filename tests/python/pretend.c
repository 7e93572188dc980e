/* A backend that calls host memory CUDA's and notes how it is used, to test the device path with no
 * GPU. Its arithmetic is the example plugin's. */
#include <stdlib.h>

#include <rmsnorm/plugin.h>

const rms_backend *example_entry(uint32_t host_abi_version);

RMS_EXPORT struct {
    int (*holds_gil)(void); /* the test sets this */
    void *stream, *scratch;
    int index, held_gil, unfinished, buffers;
} pretend;

static int indices[] = {0, 1};

static rms_status device_count(int32_t *count, rms_error *error) {
    (void)error;
    *count = 2;
    return RMS_OK;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    *state = &indices[index];
    return example_entry(RMS_ABI_VERSION)->open(index, info, state, error);
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return call->dweight ? 1000 : 0;
}

static rms_status compute(void *state, const rms_call *call, rms_error *error) {
    pretend.index = *(int *)state;
    pretend.stream = call->stream;
    pretend.scratch = rms_address(call->scratch);
    pretend.held_gil = pretend.holds_gil();
    pretend.unfinished++;
    if (call->eps == 1) return rms_fail(error, RMS_ERROR_DEVICE, "no UTF-8: \xff");
    const rms_backend *example = example_entry(RMS_ABI_VERSION);
    return (call->y ? example->forward : example->backward)(state, call, error);
}

static rms_status allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    (void)state, (void)error;
    pretend.buffers++;
    return posix_memalign(handle, RMS_SCRATCH_ALIGNMENT, (size_t)bytes) ? RMS_ERROR_MEMORY : RMS_OK;
}

static void free_buffer(void *state, void *handle) {
    (void)state;
    pretend.buffers--;
    free(handle);
}

static rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                         void *stream, rms_error *error) {
    (void)state, (void)stream, (void)error;
    memcpy(rms_address(target), host, (size_t)bytes);
    return RMS_OK;
}

static rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                           rms_error *error) {
    (void)state, (void)stream, (void)error;
    memcpy(host, rms_address(source), (size_t)bytes);
    return RMS_OK;
}

static rms_status copy(void *state, const rms_copy *job, rms_error *error) {
    (void)state, (void)job;
    return rms_fail(error, RMS_ERROR_UNSUPPORTED, "the tests pass only packed arrays");
}

static rms_status synchronize(void *state, void *stream, rms_error *error) {
    (void)state, (void)error;
    if (stream == pretend.stream) pretend.unfinished = 0;
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "pretend",
        .priority = 1000,
        .memory = RMS_MEMORY_CUDA,
        .open = open_device,
        .forward = compute,
        .backward = compute,
        .device_count = device_count,
        .scratch_size = scratch_size,
        .allocate = allocate,
        .free = free_buffer,
        .upload = upload,
        .download = download,
        .copy = copy,
        .synchronize = synchronize,
    };
    return &backend;
}
