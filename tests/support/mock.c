#include "mock.h"

#include <stdlib.h>

#include "core/call/fields.h"

#define MAX_BUFFERS 1024
#define FLAT_SHIFT 48 /* a flat address is the buffer's number, then the offset */

mock_state mock = {.features = MOCK_FEATURES};
_Thread_local mock_launch mock_latest;

static struct {
    atomic_bool taken;
    char *data;
    int64_t bytes;
} buffers[MAX_BUFFERS];

static void expect(bool kept) { mock.violations += !kept; }

static rms_status begin(rms_error *error) {
    if (!mock.fails || !mock.fails()) return RMS_OK;
    return rms_fail(error, RMS_ERROR_DEVICE, "injected fault");
}

static rms_status enqueue(atomic_long *counter, const void *stream, rms_error *error) {
    ++*counter;
    mock.on_default_stream += !stream;
    return begin(error);
}

static size_t number_of(const void *handle) {
    const uintptr_t bits = (uintptr_t)handle;
    return bits >> FLAT_SHIFT ? bits >> FLAT_SHIFT : bits;
}

/* The real address of a buffer, of which the bytes from `low` to `high` are about to be used. */
static char *resolve(rms_buffer buffer, int64_t low, int64_t high) {
    const size_t number = number_of(buffer.handle);
    if (number >= MAX_BUFFERS) return rms_address(buffer); /* pretend's */
    if (number != (uintptr_t)buffer.handle)
        buffer.offset += (int64_t)((uintptr_t)buffer.handle - (number << FLAT_SHIFT));
    expect(buffer.offset + low >= 0 && buffer.offset + high <= buffers[number].bytes);
    return buffers[number].data + buffer.offset;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    *state = (void *)(intptr_t)index;
    expect(index == 0 || index == 1);
    if (begin(error)) return RMS_ERROR_DEVICE;
    if (mock.on_open) mock.on_open();
    info->features = mock.features;
    mock.opens++;
    mock.open_devices++;
    return RMS_OK;
}

static void close_device(void *state) {
    (void)state;
    if (mock.on_close) mock.on_close();
    mock.open_devices--;
}

static rms_status device_count(int32_t *count, rms_error *error) {
    *count = 2;
    return begin(error);
}

static rms_status allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    (void)state;
    expect(bytes >= 1);
    if (begin(error)) return RMS_ERROR_DEVICE;
    void *data = NULL;
    if (bytes > 1 << 30 || posix_memalign(&data, RMS_SCRATCH_ALIGNMENT, (size_t)bytes) != 0)
        return rms_fail(error, RMS_ERROR_MEMORY, "the device is full");
    size_t number = 1;
    while (atomic_exchange(&buffers[number].taken, true)) number++;
    buffers[number].data = memset(data, 0xff, (size_t)bytes);
    buffers[number].bytes = bytes;
    mock.allocations++;
    mock.live_buffers++;
    *handle = (void *)number;
    return RMS_OK;
}

static rms_status allocate_flat(void *state, int64_t bytes, void **handle, rms_error *error) {
    const rms_status status = allocate(state, bytes, handle, error);
    if (status == RMS_OK) *handle = (void *)((uintptr_t)*handle << FLAT_SHIFT);
    return status;
}

static void free_buffer(void *state, void *handle) {
    (void)state;
    const size_t number = number_of(handle);
    expect(buffers[number].taken && mock.open_devices > 0);
    free(buffers[number].data);
    buffers[number].bytes = 0;
    buffers[number].taken = false;
    mock.live_buffers--;
}

static rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                         void *stream, rms_error *error) {
    (void)state;
    if (enqueue(&mock.transfers, stream, error)) return RMS_ERROR_DEVICE;
    memcpy(resolve(target, 0, bytes), host, (size_t)bytes);
    return RMS_OK;
}

static rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                           rms_error *error) {
    (void)state;
    if (enqueue(&mock.transfers, stream, error)) return RMS_ERROR_DEVICE;
    memcpy(host, resolve(source, 0, bytes), (size_t)bytes);
    return RMS_OK;
}

static char *element(const rms_copy *job, const rms_strided *side, int64_t index) {
    const int64_t size = rms_dtype_size(side->dtype);
    rms_buffer at = side->buffer;
    for (int32_t axis = job->rank - 1; axis >= 0; index /= job->shape[axis--])
        at.offset += index % job->shape[axis] * side->strides[axis] * size;
    return resolve(at, 0, size);
}

static int64_t count_of(const rms_copy *job) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < job->rank; axis++) count *= job->shape[axis];
    expect(job->size == sizeof *job && job->rank >= 1 && count >= 1);
    return count;
}

static rms_status copy(void *state, const rms_copy *job, rms_error *error) {
    (void)state;
    if (enqueue(&mock.copies, job->stream, error)) return RMS_ERROR_DEVICE;
    for (int64_t i = 0, count = count_of(job); i < count; i++) {
        char *to = element(job, &job->target, i);
        const char *from = element(job, &job->source, i);
        if (job->target.dtype == job->source.dtype) {
            memcpy(to, from, (size_t)rms_dtype_size(job->target.dtype));
        } else {
            rms_store(to, job->target.dtype, 0, rms_load(from, job->source.dtype, 0));
        }
    }
    return RMS_OK;
}

static rms_status fill(void *state, const rms_copy *job, float value, rms_error *error) {
    (void)state;
    if (enqueue(&mock.copies, job->stream, error)) return RMS_ERROR_DEVICE;
    for (int64_t i = 0, count = count_of(job); i < count; i++)
        rms_store(element(job, &job->target, i), job->target.dtype, 0, value);
    return RMS_OK;
}

static rms_status synchronize(void *state, void *stream, rms_error *error) {
    (void)state;
    return enqueue(&mock.synchronizations, stream, error);
}

static int64_t scratch_size(void *state, const rms_call *call) {
    return reference_entry(RMS_ABI_VERSION)->scratch_size(state, call) + mock.extra_scratch;
}

static rms_operand on_host(const rms_call *call, rms_operand operand) {
    const int64_t size = rms_dtype_size(operand.dtype);
    int64_t low = 0, high = call->width * size;
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++) {
        const int64_t reach = (call->outer[axis] - 1) * operand.strides[axis] * size;
        *(reach < 0 ? &low : &high) += reach;
    }
    operand.buffer = (rms_buffer){resolve(operand.buffer, low, high), 0};
    return operand;
}

static rms_status compute(void *state, const rms_call *call, rms_error *error) {
    if (enqueue(&mock.launches, call->stream, error)) return RMS_ERROR_DEVICE;
    if (!call->weight) return rms_fail(error, RMS_ERROR_DEVICE, "the core passed no weight");
    mock_latest = (mock_launch){*call, *call->x, *call->weight};
    expect(call->size == sizeof *call && call->rows >= 1 && call->width >= 1);
    expect(call->rows == call->outer[0] * call->outer[1] * call->outer[2]);
    expect(call->scratch_size == scratch_size(state, call));
    expect(!call->dweight || rms_dtype_size(call->dweight->dtype) >= 4);

    rms_call local = *call;
    rms_operand operands[RMS_ROLES];
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_operand **slot = operand_field(&local, r);
        if (!*slot) continue;
        operands[r] = on_host(call, **slot);
        *slot = &operands[r];
    }
    if (call->scratch_size > 0) {
        char *scratch = resolve(call->scratch, 0, call->scratch_size);
        expect((uintptr_t)scratch % RMS_SCRATCH_ALIGNMENT == 0);
        local.scratch = (rms_buffer){memset(scratch, 0xff, (size_t)call->scratch_size), 0};
    }
    const rms_backend *host = reference_entry(RMS_ABI_VERSION);
    return (call->direction == RMS_FORWARD ? host->forward : host->backward)(NULL, &local, error);
}

static const rms_backend opaque_backend = {
    .size = sizeof(rms_backend),
    .abi_version = RMS_ABI_VERSION,
    .name = "mock",
    .memory = RMS_MEMORY_OTHER,
    .open = open_device,
    .forward = compute,
    .backward = compute,
    .close = close_device,
    .device_count = device_count,
    .scratch_size = scratch_size,
    .allocate = allocate,
    .free = free_buffer,
    .upload = upload,
    .download = download,
    .copy = copy,
    .synchronize = synchronize,
    .opaque_handles = true,
};

static rms_status allocate_on_host(void *state, int64_t bytes, void **handle, rms_error *error) {
    (void)state, (void)error;
    return posix_memalign(handle, RMS_SCRATCH_ALIGNMENT, (size_t)bytes) ? RMS_ERROR_MEMORY : RMS_OK;
}

static void free_on_host(void *state, void *handle) {
    (void)state;
    free(handle);
}

static rms_backend flat_backend, pretend_backend;

/* Ahead of the constructor that registers them. */
__attribute__((constructor(101))) static void derive_backends(void) {
    flat_backend = opaque_backend;
    flat_backend.name = "flat";
    flat_backend.allocate = allocate_flat;
    flat_backend.opaque_handles = false;
    flat_backend.fill = fill;
    pretend_backend = flat_backend;
    pretend_backend.name = "pretend";
    pretend_backend.priority = 1000;
    pretend_backend.memory = RMS_MEMORY_CUDA;
    pretend_backend.allocate = allocate_on_host;
    pretend_backend.free = free_on_host;
}

const rms_backend *mock_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    return &opaque_backend;
}

const rms_backend *flat_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    return &flat_backend;
}

const rms_backend *pretend_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    return &pretend_backend;
}
