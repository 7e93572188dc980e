/* The backend inside someone else's CUDA program. */
#include <pthread.h>

#include "layer.h"

static const problem with_scratch = {40, 2048, RMS_BF16, RESIDUAL};

typedef struct worker {
    pthread_t thread;
    cudaStream_t stream;
    layer work;
    rms_status status;
} worker;

static void *queue_often(void *argument) {
    worker *self = argument;
    for (int i = 0; i < 4 && self->status == RMS_OK; i++)
        self->status = layer_queue(&self->work, self->stream);
    return NULL;
}

/* Two streams from threads of their own, which have no context yet, and two from this one. */
TEST(streams_run_at_once) {
    rms_device *gpu = open_gpu(0);
    worker workers[4];
    for (uint64_t i = 0; i < 4; i++)
        workers[i] = (worker){.stream = new_stream(cudaStreamNonBlocking),
                              .work = layer_new(gpu, with_scratch, i)};
    for (int i = 0; i < 2; i++)
        REQUIRE(pthread_create(&workers[i].thread, NULL, queue_often, &workers[i]) == 0);
    for (int i = 2; i < 4; i++) queue_often(&workers[i]);
    for (int i = 0; i < 2; i++) REQUIRE(pthread_join(workers[i].thread, NULL) == 0);

    for (uint64_t i = 0; i < 4; i++) {
        OK(workers[i].status);
        OK(rms_device_synchronize(gpu, workers[i].stream));
        layer_check(&workers[i].work, i);
        layer_free(&workers[i].work);
        CUDA(cudaStreamDestroy(workers[i].stream));
    }
    rms_device_release(gpu);
}

/* With one GPU, the two are the same. */
TEST(the_current_device_stays_current) {
    int count = 0, current = -1;
    CUDA(cudaGetDeviceCount(&count));
    CUDA(cudaSetDevice(0));
    rms_device *gpu = open_gpu(count > 1);
    layer work = layer_new(gpu, with_scratch, 1);
    OK(layer_queue(&work, NULL));
    layer_check(&work, 1);
    layer_free(&work);
    rms_device_release(gpu);
    CUDA(cudaGetDevice(&current));
    CHECK(current == 0);
}

TEST(running_out_of_memory_is_a_status) {
    rms_device *gpu = open_gpu(0);
    rms_tensor *tensor = NULL;
    FAILS(rms_tensor_empty(gpu, RMS_F32, RMS_SHAPE(INT64_C(1) << 42), &tensor), RMS_ERROR_MEMORY,
          "cannot allocate 17592186044416 bytes");
    layer work = layer_new(gpu, with_scratch, 1);
    OK(layer_queue(&work, NULL));
    layer_check(&work, 1);
    layer_free(&work);
    rms_device_release(gpu);
}

TEST(too_many_rows_are_refused) {
    rms_device *gpu = open_gpu(0);
    rms_tensor *row = NULL, *rows = NULL, *dweight = NULL;
    OK(rms_tensor_ones(gpu, RMS_F32, RMS_SHAPE(4), &row));
    OK(rms_tensor_ones(gpu, RMS_F32, RMS_SHAPE(4), &dweight));
    OK(rms_tensor_view(row, RMS_SHAPE(INT64_C(1) << 31, 4), (int64_t[]){0, 1}, 0, &rows));
    const rms_backward_args args = rms_backward_defaults(rows, row, rows, NULL, dweight);
    FAILS(rms_backward(&args), RMS_ERROR_UNSUPPORTED, "2147483648 rows");
    CHECK(same_bits(dweight, row));
    rms_tensor_release(rows);
    rms_tensor_release(row);
    rms_tensor_release(dweight);
    rms_device_release(gpu);
}

/* One step of training on the module's device. Returns y. */
static rms_tensor *train(rms_module *norm, uint64_t seed) {
    layer work = layer_new(rms_module_device(norm), (problem){21, 320, RMS_F32, 0}, seed);
    rms_tensor **t = work.tensors, *y = rms_tensor_retain(t[Y]);
    if (seed == 0) OK(rms_norm_set_weight(norm, t[WEIGHT]));
    OK(rms_module_forward(norm, t[X], y, NULL));
    OK(rms_module_backward(norm, t[X], t[DY], t[DX], NULL));
    layer_free(&work);
    return y;
}

TEST(a_module_moves_there_and_back) {
    rms_device *cpu = open_cpu(), *gpu = open_gpu(0), *const route[] = {cpu, gpu, cpu};
    rms_module *traveller = NULL, *resident = NULL;
    OK(rms_norm_new(cpu, RMS_SHAPE(320), &traveller));
    OK(rms_norm_new(cpu, RMS_SHAPE(320), &resident));
    for (uint64_t stop = 0; stop < 3; stop++) {
        OK(rms_module_to(traveller, route[stop]));
        rms_tensor *y = train(traveller, stop), *expected = train(resident, stop);
        const rms_tensor *weight = rms_norm_weight(traveller), *twin = rms_norm_weight(resident);
        CHECK(rms_tensor_device(weight) == route[stop]);
        CHECK(rms_tensor_device(rms_tensor_grad(weight)) == route[stop]);
        CHECK(same_bits(y, expected));
        CHECK(same_bits(weight, twin));
        CHECK(same_bits(rms_tensor_grad(weight), rms_tensor_grad(twin)));
        rms_tensor_release(y);
        rms_tensor_release(expected);
    }
    rms_module_release(traveller);
    rms_module_release(resident);
    rms_device_release(gpu);
    rms_device_release(cpu);
}
