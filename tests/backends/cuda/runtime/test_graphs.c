/* The backend's calls can be captured in a CUDA graph, and replayed. */
#include "workload.h"

typedef struct captured_graph {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
} captured_graph;

/* As strict as a capture can be: this kind of stream also forbids any use of the default one. */
static captured_graph begin_capture(void) {
    const captured_graph started = {.stream = new_stream(cudaStreamDefault)};
    CUDA(cudaStreamBeginCapture(started.stream, cudaStreamCaptureModeGlobal));
    return started;
}

static void end_capture(captured_graph *captured) {
    CUDA(cudaStreamEndCapture(captured->stream, &captured->graph));
    CUDA(cudaGraphInstantiate(&captured->runnable, captured->graph, 0));
}

static void replay(const captured_graph *captured) {
    CUDA(cudaGraphLaunch(captured->runnable, captured->stream));
    CUDA(cudaStreamSynchronize(captured->stream));
}

static void discard(const captured_graph *captured) {
    CUDA(cudaGraphExecDestroy(captured->runnable));
    CUDA(cudaGraphDestroy(captured->graph));
    CUDA(cudaStreamDestroy(captured->stream));
}

/* The capture has the first call on its stream, so the scratch is allocated in the middle of it.
 * The second replay gets the inputs of another seed, in the same tensors. */
static void capture_and_replay(problem wanted) {
    rms_device *gpu = open_gpu(0);
    workload work = workload_new(gpu, wanted, 1), other = workload_new(gpu, wanted, 2);
    captured_graph captured = begin_capture();
    OK(workload_queue(&work, captured.stream));
    end_capture(&captured);
    CHECK(same_bits(work.tensors[DWEIGHT], other.tensors[DWEIGHT])); /* nothing ran yet */

    for (uint64_t seed = 1; seed <= 2; seed++) {
        replay(&captured);
        workload_check(&work, seed);
        for (tensor_id id = X; id < FIRST_OUTPUT; id++) {
            if (work.tensors[id])
                OK(rms_tensor_copy(work.tensors[id], other.tensors[id], captured.stream));
        }
    }
    discard(&captured);
    workload_free(&work);
    workload_free(&other);
    rms_device_release(gpu);
}

TEST(graphs_capture_and_replay) {
    capture_and_replay((problem){40, 2048, RMS_BF16, WITH_RESIDUAL});
    capture_and_replay((problem){3, 20480, RMS_F32, 0});
}

/* As for an expert that got no tokens. Nothing has been filled on this device before the capture.
 * dweight is every other element of its memory, and the elements in between must stay. */
TEST(an_empty_batch_zeroes_dweight_at_each_replay) {
    rms_device *gpu = open_gpu(0);
    rms_tensor *no_rows = NULL, *weight = NULL, *memory = NULL, *dweight = NULL;
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(0, 3), &no_rows));
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(3), &weight));
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(6), &memory));
    OK(rms_tensor_view(memory, RMS_SHAPE(3), (int64_t[]){2}, 0, &dweight));
    rms_backward_args args = rms_backward_defaults(no_rows, weight, no_rows, NULL, dweight);
    captured_graph captured = begin_capture();
    args.stream = captured.stream;
    OK(rms_backward(&args));
    end_capture(&captured);

    for (int round = 0; round < 2; round++) {
        const float expected[6] = {0, 2, 0, 4, 0, 6};
        float values[6] = {1, 2, 3, 4, 5, 6};
        OK(rms_tensor_write(memory, values, RMS_F32, 6, NULL));
        replay(&captured);
        OK(rms_tensor_read(memory, values, RMS_F32, 6, NULL));
        for (int i = 0; i < 6; i++) CHECK(values[i] == expected[i]);
    }
    discard(&captured);
    rms_tensor *const all[] = {no_rows, weight, memory, dweight};
    for (size_t i = 0; i < COUNT_OF(all); i++) rms_tensor_release(all[i]);
    rms_device_release(gpu);
}

TEST(a_graph_uses_the_parameters_that_a_module_loads_later) {
    const problem wanted = {21, 320, RMS_F32, 0};
    rms_device *gpu = open_gpu(0);
    workload work = workload_new(gpu, wanted, 1);
    rms_tensor **tensors = work.tensors;
    rms_module *norm = NULL;
    rms_dict *state = NULL;
    OK(rms_norm_new(gpu, RMS_SHAPE(wanted.width), &norm));
    captured_graph captured = begin_capture();
    OK(rms_module_zero_grad(norm, captured.stream));
    OK(rms_module_forward(norm, tensors[X], tensors[Y], captured.stream));
    OK(rms_module_backward(norm, tensors[BACKWARD_X], tensors[DY], tensors[DX], captured.stream));
    end_capture(&captured);
    replay(&captured);

    OK(rms_dict_new(&state));
    OK(rms_dict_add(state, "weight", tensors[WEIGHT]));
    OK(rms_module_load_state_dict(norm, NULL, state, true));
    replay(&captured);
    OK(rms_tensor_copy(tensors[DWEIGHT], rms_tensor_grad(rms_norm_weight(norm)), NULL));
    workload_check(&work, 1);

    discard(&captured);
    rms_dict_release(state);
    rms_module_release(norm);
    workload_free(&work);
    rms_device_release(gpu);
}
