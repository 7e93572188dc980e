/* The mock device as a plugin. Built with PRETEND, it calls host memory CUDA's. With MOCK_WAITS
 * set, each call takes until standard input ends, so that a test decides how long the work is. */
#undef rms_plugin_entry
#include <stdlib.h>

#include "mock.h"

/* For a test to read through ctypes. */
RMS_EXPORT struct {
    int (*holds_gil)(void); /* the test sets this */
    void *stream, *scratch;
    int index, held_gil, unfinished, buffers;
} notes;

static const rms_backend *inner;

static rms_status compute(void *state, const rms_call *call, rms_error *error) {
    while (getenv("MOCK_WAITS") && getchar() != EOF) continue;
    notes.index = (int)(intptr_t)state;
    notes.stream = call->stream;
    notes.scratch = rms_address(call->scratch);
    notes.held_gil = notes.holds_gil && notes.holds_gil();
    notes.unfinished++;
    if (call->eps == 1) return rms_fail(error, RMS_ERROR_DEVICE, "no UTF-8: \xff");
    return inner->forward(state, call, error);
}

static rms_status allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    notes.buffers++;
    return inner->allocate(state, bytes, handle, error);
}

static void free_buffer(void *state, void *handle) {
    notes.buffers--;
    inner->free(state, handle);
}

static rms_status synchronize(void *state, void *stream, rms_error *error) {
    if (stream == notes.stream) notes.unfinished = 0;
    return inner->synchronize(state, stream, error);
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static rms_backend backend;
#ifdef PRETEND
    inner = pretend_entry(host_abi_version);
#else
    inner = mock_entry(host_abi_version);
#endif
    backend = *inner;
    backend.forward = backend.backward = compute;
    backend.allocate = allocate;
    backend.free = free_buffer;
    backend.synchronize = synchronize;
    return &backend;
}
