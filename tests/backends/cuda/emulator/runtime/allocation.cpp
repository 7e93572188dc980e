/* CUDA's functions for allocating, freeing and copying memory. */
#include <string.h>

#include "gpu/memory.h"
#include "runtime/calls.h"
#include "runtime/queues.h"

using namespace emulator;

cudaError_t cudaMalloc(void **address, size_t bytes) {
    return device_call(__func__, [&] {
        if (is_forbidden_by_capture()) return cudaErrorStreamCaptureUnsupported;
        *address = allocate(bytes, current_device());
        return *address ? cudaSuccess : cudaErrorMemoryAllocation;
    });
}

/* This frees even after a fault, so that a test can clear the fault and still count leaks. */
cudaError_t cudaFree(void *address) {
    return runtime_call(__func__, [&] {
        if (is_forbidden_by_capture()) return cudaErrorStreamCaptureUnsupported;
        use_context();
        const cudaError_t result = finish_all_streams();
        return release(address) ? result : cudaErrorInvalidValue;
    });
}

/* Host memory is touched only when the copy runs, as pinned memory is. Device memory is looked up
 * again then, since it may have been freed in between. */
cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return stream_call(__func__, stream, [&](emulated_stream &resolved) {
        const int device = current_device();
        const auto target_bytes = [=] {
            return kind == cudaMemcpyDeviceToHost ? target : to_host(target, bytes, device);
        };
        const auto source_bytes = [=] {
            return kind == cudaMemcpyHostToDevice ? source : to_host(source, bytes, device);
        };
        if (!target_bytes() || !source_bytes()) return cudaErrorInvalidValue;
        return enqueue(resolved, [=]() -> const char * {
            if (!target_bytes() || !source_bytes()) return "a copy of memory that was freed";
            memcpy(target_bytes(), source_bytes(), bytes);
            return nullptr;
        });
    });
}
