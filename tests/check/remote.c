#include "remote.h"

#include <stdlib.h>

int remote_countdown = -1, remote_buffers;

/* A handle is the complement of an address, so any use of it as one crashes. */
static void *flip(void *handle) { return (void *)~(uintptr_t)handle; }

static char *address(rms_buffer buffer) { return (char *)flip(buffer.handle) + buffer.offset; }

static rms_status tick(rms_error *error) {
    if (remote_countdown < 0 || remote_countdown-- > 0) return RMS_OK;
    return rms_fail(error, RMS_ERROR_DEVICE, "injected failure");
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    return example_entry(RMS_ABI_VERSION)->open(index, info, state, error);
}

static rms_status compute(void *state, const rms_call *call, rms_error *error) {
    if (tick(error)) return RMS_ERROR_DEVICE;
    rms_call local = *call;
    const rms_operand **slots[] = {&local.x,  &local.weight, &local.y,
                                   &local.dy, &local.dx,     &local.dweight};
    rms_operand operands[sizeof slots / sizeof slots[0]];
    for (size_t i = 0; i < sizeof slots / sizeof slots[0]; i++) {
        if (!*slots[i]) continue;
        operands[i] = **slots[i];
        operands[i].buffer.handle = flip(operands[i].buffer.handle);
        *slots[i] = &operands[i];
    }
    const rms_backend *host = example_entry(RMS_ABI_VERSION);
    return (call->direction == RMS_FORWARD ? host->forward : host->backward)(state, &local, error);
}

static rms_status allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    (void)state;
    void *memory = NULL;
    if (tick(error)) return RMS_ERROR_DEVICE;
    if (posix_memalign(&memory, RMS_SCRATCH_ALIGNMENT, (size_t)bytes) != 0) return RMS_ERROR_MEMORY;
    remote_buffers++;
    *handle = flip(memory);
    return RMS_OK;
}

static void free_buffer(void *state, void *handle) {
    (void)state;
    remote_buffers--;
    free(flip(handle));
}

static rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                         void *stream, rms_error *error) {
    (void)state, (void)stream;
    memcpy(address(target), host, (size_t)bytes);
    return tick(error);
}

static rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                           rms_error *error) {
    (void)state, (void)stream;
    memcpy(host, address(source), (size_t)bytes);
    return tick(error);
}

static rms_status copy(void *state, const rms_copy *job, rms_error *error) {
    (void)state;
    int64_t count = 1;
    for (int32_t axis = 0; axis < job->rank; axis++) count *= job->shape[axis];
    for (int64_t i = 0; i < count; i++) {
        int64_t from = 0, to = 0, rest = i;
        for (int32_t axis = job->rank - 1; axis >= 0; rest /= job->shape[axis--]) {
            from += rest % job->shape[axis] * job->source.strides[axis];
            to += rest % job->shape[axis] * job->target.strides[axis];
        }
        rms_store(address(job->target.buffer), job->target.dtype, to,
                  rms_load(address(job->source.buffer), job->source.dtype, from));
    }
    return tick(error);
}

static rms_status synchronize(void *state, void *stream, rms_error *error) {
    (void)state, (void)stream;
    return tick(error);
}

const rms_backend *remote_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "remote",
        .memory = RMS_MEMORY_OTHER,
        .open = open_device,
        .forward = compute,
        .backward = compute,
        .allocate = allocate,
        .free = free_buffer,
        .upload = upload,
        .download = download,
        .copy = copy,
        .synchronize = synchronize,
        .opaque_handles = true,
    };
    return &backend;
}
