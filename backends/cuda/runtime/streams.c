#include "runtime/streams.h"

#include <semaphore.h>
#include <stdlib.h>

#include "runtime/context.h"
#include "runtime/errors.h"

rms_status rms_cuda_synchronize(void *state, void *stream, rms_error *error) {
    saved_context saved;
    cudaError_t result = rms_cuda_enter(state, &saved);
    if (result == cudaSuccess) result = cudaStreamSynchronize(stream);
    result = rms_cuda_leave(state, &saved, result);
    return rms_cuda_status(result, error, "finish the stream's work");
}

rms_status rms_cuda_create_stream(void *state, void **stream, rms_error *error) {
    cudaStream_t created = NULL;
    saved_context saved;
    cudaError_t result = rms_cuda_enter(state, &saved);
    if (result == cudaSuccess) result = cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking);
    result = rms_cuda_leave(state, &saved, result);
    if (result == cudaSuccess) {
        *stream = created;
    } else if (created) {
        (void)cudaStreamDestroy(created);
    }
    return rms_cuda_status(result, error, "create a stream");
}

void rms_cuda_destroy_stream(void *state, void *stream) {
    saved_context saved;
    cudaError_t result = rms_cuda_enter(state, &saved);
    if (result == cudaSuccess) result = cudaStreamDestroy(stream);
    (void)rms_cuda_leave(state, &saved, result);
}

/* A hold is a semaphore. This host function blocks the stream until the semaphore is posted, and
 * then frees it. */
static void wait_for_release(void *hold) {
    while (sem_wait(hold) != 0) continue; /* a signal interrupted the wait */
    free(hold);
}

rms_status rms_cuda_hold_stream(void *state, void *stream, void **hold, rms_error *error) {
    sem_t *semaphore = malloc(sizeof *semaphore);
    if (!semaphore) return rms_fail(error, RMS_ERROR_MEMORY, "cannot allocate a hold");
    sem_init(semaphore, 0, 0);

    saved_context saved;
    cudaError_t result = rms_cuda_enter(state, &saved);
    if (result == cudaSuccess) result = cudaLaunchHostFunc(stream, wait_for_release, semaphore);
    const bool is_queued = result == cudaSuccess;
    result = rms_cuda_leave(state, &saved, result);
    if (result == cudaSuccess) {
        *hold = semaphore;
    } else if (is_queued) {
        sem_post(semaphore);
    } else {
        free(semaphore);
    }
    return rms_cuda_status(result, error, "hold the stream");
}

void rms_cuda_release_hold(void *state, void *hold) {
    (void)state;
    sem_post(hold);
}
