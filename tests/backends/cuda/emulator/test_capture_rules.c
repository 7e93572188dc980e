/* What a stream capture forbids. This tests CUDA itself, and not the backend. It is built for the
 * emulator and for real GPUs, so a run on a GPU shows that the two have the same rules. */
#include <pthread.h>

#include "workload.h"

typedef enum action {
    ALLOCATE,
    WAIT_FOR_CAPTURED_STREAM,
    WAIT_FOR_OTHER_STREAM,
    USE_DEFAULT_STREAM
} action;

/* A call that is made during a capture, and what it returns. A refusal invalidates the capture. */
typedef struct rule {
    action action;
    enum cudaStreamCaptureMode mode;
    cudaError_t expected;
    bool on_other_thread, captures_blocking_stream;
} rule;

#define GLOBAL cudaStreamCaptureModeGlobal
#define THREAD_LOCAL cudaStreamCaptureModeThreadLocal
#define RELAXED cudaStreamCaptureModeRelaxed
#define REFUSED cudaErrorStreamCaptureUnsupported

static const rule rules[] = {
    {ALLOCATE, GLOBAL, .expected = REFUSED},
    {ALLOCATE, GLOBAL, .expected = REFUSED, .on_other_thread = true},
    {ALLOCATE, THREAD_LOCAL, .expected = REFUSED},
    {ALLOCATE, THREAD_LOCAL, .expected = cudaSuccess, .on_other_thread = true},
    {ALLOCATE, RELAXED, .expected = cudaSuccess},
    {WAIT_FOR_CAPTURED_STREAM, RELAXED, .expected = REFUSED},
    {WAIT_FOR_OTHER_STREAM, GLOBAL, .expected = REFUSED},
    {WAIT_FOR_OTHER_STREAM, RELAXED, .expected = cudaSuccess},
    {USE_DEFAULT_STREAM, GLOBAL, .expected = cudaSuccess},
    {USE_DEFAULT_STREAM, RELAXED, .expected = cudaErrorStreamCaptureImplicit,
     .captures_blocking_stream = true}};

typedef struct attempt {
    action action;
    cudaStream_t captured_stream, other_stream;
    void *two_bytes; /* of device memory */
    void *allocated;
    cudaError_t result;
} attempt;

static cudaError_t perform(attempt *call) {
    switch (call->action) {
    case ALLOCATE: return cudaMalloc(&call->allocated, 1);
    case WAIT_FOR_CAPTURED_STREAM: return cudaStreamSynchronize(call->captured_stream);
    case WAIT_FOR_OTHER_STREAM: return cudaStreamSynchronize(call->other_stream);
    case USE_DEFAULT_STREAM:
        return cudaMemcpyAsync(call->two_bytes, (char *)call->two_bytes + 1, 1,
                               cudaMemcpyDeviceToDevice, NULL);
    }
    return cudaErrorUnknown;
}

static void *make_attempt(void *argument) {
    attempt *call = argument;
    call->result = perform(call);
    return NULL;
}

static void check_rule(const rule *tested) {
    const unsigned flags =
        tested->captures_blocking_stream ? cudaStreamDefault : cudaStreamNonBlocking;
    attempt call = {.action = tested->action,
                    .captured_stream = new_stream(flags),
                    .other_stream = new_stream(cudaStreamNonBlocking)};
    CUDA(cudaMalloc(&call.two_bytes, 2));

    CUDA(cudaStreamBeginCapture(call.captured_stream, tested->mode));
    if (tested->on_other_thread) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, make_attempt, &call) == 0);
        REQUIRE(pthread_join(thread, NULL) == 0);
    } else {
        make_attempt(&call);
    }
    cudaGraph_t graph = NULL;
    const cudaError_t ended = cudaStreamEndCapture(call.captured_stream, &graph);
    const cudaError_t expected_end =
        tested->expected == cudaSuccess ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
    CHECK_THAT(call.result == tested->expected && ended == expected_end,
               "rule %td gave %d, and its capture %d", tested - rules, call.result, ended);

    if (ended == cudaSuccess) CUDA(cudaGraphDestroy(graph));
    if (call.action == ALLOCATE && call.result == cudaSuccess) CUDA(cudaFree(call.allocated));
    CUDA(cudaFree(call.two_bytes));
    CUDA(cudaStreamDestroy(call.captured_stream));
    CUDA(cudaStreamDestroy(call.other_stream));
}

TEST(a_capture_forbids_what_the_emulator_says) {
    for (size_t i = 0; i < COUNT_OF(rules); i++) check_rule(&rules[i]);
}
