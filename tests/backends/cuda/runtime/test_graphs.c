/* Capturing calls in a CUDA graph, and replaying it. */
#include <pthread.h>

#include "layer.h"

typedef struct recording {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
} recording;

/* As strict as a capture can be: this kind of stream also forbids any use of the default one. */
static recording begin(void) {
    const recording started = {.stream = new_stream(cudaStreamDefault)};
    CUDA(cudaStreamBeginCapture(started.stream, cudaStreamCaptureModeGlobal));
    return started;
}

static void end(recording *calls) {
    CUDA(cudaStreamEndCapture(calls->stream, &calls->graph));
    CUDA(cudaGraphInstantiate(&calls->runnable, calls->graph, 0));
}

static void replay(const recording *calls) {
    CUDA(cudaGraphLaunch(calls->runnable, calls->stream));
    CUDA(cudaStreamSynchronize(calls->stream));
}

static void discard(const recording *calls) {
    CUDA(cudaGraphExecDestroy(calls->runnable));
    CUDA(cudaGraphDestroy(calls->graph));
    CUDA(cudaStreamDestroy(calls->stream));
}

/* The capture has the first call on its stream, so the scratch is allocated in the middle of it. */
static void capture_and_replay(problem shape) {
    rms_device *gpu = open_gpu(0);
    layer work = layer_new(gpu, shape, 1), other = layer_new(gpu, shape, 2);
    recording calls = begin();
    OK(layer_queue(&work, calls.stream));
    end(&calls);
    CHECK(same_bits(work.tensors[DWEIGHT], other.tensors[DWEIGHT])); /* nothing ran yet */

    for (uint64_t seed = 1; seed <= 2; seed++) {
        replay(&calls);
        layer_check(&work, seed);
        for (int role = X; role < Y; role++) {
            if (work.tensors[role])
                OK(rms_tensor_copy(work.tensors[role], other.tensors[role], calls.stream));
        }
    }
    discard(&calls);
    layer_free(&work);
    layer_free(&other);
    rms_device_release(gpu);
}

TEST(graphs_capture_and_replay) {
    capture_and_replay((problem){40, 2048, RMS_BF16, RESIDUAL});
    capture_and_replay((problem){3, 20480, RMS_F32, 0});
}

/* An expert that got no tokens. Nothing has been filled on this device before the capture. */
TEST(an_empty_batch_zeroes_dweight_at_each_replay) {
    rms_device *gpu = open_gpu(0);
    rms_tensor *none = NULL, *weight = NULL, *room = NULL, *dweight = NULL;
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(0, 3), &none));
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(3), &weight));
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(6), &room));
    OK(rms_tensor_view(room, RMS_SHAPE(3), (int64_t[]){2}, 0, &dweight));
    rms_backward_args args = rms_backward_defaults(none, weight, none, NULL, dweight);
    recording calls = begin();
    args.stream = calls.stream;
    OK(rms_backward(&args));
    end(&calls);

    for (int round = 0; round < 2; round++) {
        float values[6] = {1, 2, 3, 4, 5, 6};
        OK(rms_tensor_write(room, values, RMS_F32, 6, NULL));
        replay(&calls);
        OK(rms_tensor_read(room, values, RMS_F32, 6, NULL));
        for (int i = 0; i < 6; i++) CHECK(values[i] == (float)(i % 2 * (i + 1)));
    }
    discard(&calls);
    rms_tensor *const all[] = {none, weight, room, dweight};
    for (int i = 0; i < 4; i++) rms_tensor_release(all[i]);
    rms_device_release(gpu);
}

TEST(a_graph_follows_a_load) {
    const problem shape = {21, 320, RMS_F32, 0};
    rms_device *gpu = open_gpu(0);
    layer work = layer_new(gpu, shape, 1);
    rms_tensor **t = work.tensors;
    rms_module *norm = NULL;
    rms_dict *state = NULL;
    OK(rms_norm_new(gpu, RMS_SHAPE(shape.width), &norm));
    recording calls = begin();
    OK(rms_module_zero_grad(norm, calls.stream));
    OK(rms_module_forward(norm, t[X], t[Y], calls.stream));
    OK(rms_module_backward(norm, t[SAVED_X], t[DY], t[DX], calls.stream));
    end(&calls);
    replay(&calls);

    OK(rms_dict_new(&state));
    OK(rms_dict_add(state, "weight", t[WEIGHT]));
    OK(rms_module_load_state_dict(norm, NULL, state, true));
    replay(&calls);
    OK(rms_tensor_copy(t[DWEIGHT], rms_tensor_grad(rms_norm_weight(norm)), NULL));
    layer_check(&work, 1);

    discard(&calls);
    rms_dict_release(state);
    rms_module_release(norm);
    layer_free(&work);
    rms_device_release(gpu);
}

/* The rest checks CUDA itself, so that a run on a GPU shows the emulator to have the same rules. */

typedef enum deed { ALLOCATE, AWAIT_CAPTURED, AWAIT_OTHER, USE_DEFAULT } deed;

typedef struct trial {
    deed what;
    enum cudaStreamCaptureMode mode;
    bool blocking, other_thread;
    cudaError_t result;
} trial;

static cudaStream_t captured, other_stream;
static char *memory, *allocated;

static void *attempt(void *argument) {
    trial *next = argument;
    switch (next->what) {
    case ALLOCATE: next->result = cudaMalloc((void **)&allocated, 1); break;
    case AWAIT_CAPTURED: next->result = cudaStreamSynchronize(captured); break;
    case AWAIT_OTHER: next->result = cudaStreamSynchronize(other_stream); break;
    case USE_DEFAULT:
        next->result = cudaMemcpyAsync(memory, memory + 1, 1, cudaMemcpyDeviceToDevice, NULL);
    }
    return NULL;
}

TEST(what_a_capture_forbids) {
    const cudaError_t refused = cudaErrorStreamCaptureUnsupported;
    const trial trials[] = {
        {ALLOCATE, cudaStreamCaptureModeGlobal, .result = refused},
        {ALLOCATE, cudaStreamCaptureModeGlobal, .other_thread = true, .result = refused},
        {ALLOCATE, cudaStreamCaptureModeThreadLocal, .result = refused},
        {ALLOCATE, cudaStreamCaptureModeThreadLocal, .other_thread = true},
        {ALLOCATE, .mode = cudaStreamCaptureModeRelaxed},
        {AWAIT_CAPTURED, cudaStreamCaptureModeRelaxed, .result = refused},
        {AWAIT_OTHER, cudaStreamCaptureModeGlobal, .result = refused},
        {AWAIT_OTHER, .mode = cudaStreamCaptureModeRelaxed},
        {USE_DEFAULT, .mode = cudaStreamCaptureModeGlobal},
        {USE_DEFAULT, cudaStreamCaptureModeRelaxed, .blocking = true,
         .result = cudaErrorStreamCaptureImplicit}};
    other_stream = new_stream(cudaStreamNonBlocking);
    CUDA(cudaMalloc((void **)&memory, 2));
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        trial next = trials[i];
        cudaGraph_t graph = NULL;
        pthread_t thread;
        captured = new_stream(next.blocking ? cudaStreamDefault : cudaStreamNonBlocking);
        CUDA(cudaStreamBeginCapture(captured, next.mode));
        if (next.other_thread) {
            REQUIRE(!pthread_create(&thread, NULL, attempt, &next) && !pthread_join(thread, NULL));
        } else {
            attempt(&next);
        }
        const cudaError_t ended = cudaStreamEndCapture(captured, &graph);
        CHECK_THAT(next.result == trials[i].result &&
                       ended == (next.result ? cudaErrorStreamCaptureInvalidated : cudaSuccess),
                   "trial %zu gave %d, and its capture %d", i, next.result, ended);
        if (!ended) CUDA(cudaGraphDestroy(graph));
        if (next.what == ALLOCATE && !next.result) CUDA(cudaFree(allocated));
        CUDA(cudaStreamDestroy(captured));
    }
    CUDA(cudaFree(memory));
    CUDA(cudaStreamDestroy(other_stream));
}
