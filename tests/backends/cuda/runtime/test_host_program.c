/* The backend as a guest in someone else's CUDA program, with that program's threads, streams and
 * current device. */
#include <pthread.h>

#include "workload.h"

static const problem with_scratch = {40, 2048, RMS_BF16, WITH_RESIDUAL};

typedef struct worker {
    pthread_t thread;
    cudaStream_t stream;
    workload work;
    rms_status status;
} worker;

static void *queue_four_times(void *argument) {
    worker *self = argument;
    for (int i = 0; i < 4 && self->status == RMS_OK; i++)
        self->status = workload_queue(&self->work, self->stream);
    return NULL;
}

/* Two streams are fed by threads of their own, which have no context yet, and two by
 * this thread. */
TEST(streams_run_at_once) {
    enum { STREAMS = 4, NEW_THREADS = 2 };
    rms_device *gpu = open_gpu(0);
    worker workers[STREAMS];
    for (uint64_t i = 0; i < STREAMS; i++)
        workers[i] = (worker){.stream = new_stream(cudaStreamNonBlocking),
                              .work = workload_new(gpu, with_scratch, i)};
    for (int i = 0; i < NEW_THREADS; i++)
        REQUIRE(pthread_create(&workers[i].thread, NULL, queue_four_times, &workers[i]) == 0);
    for (int i = NEW_THREADS; i < STREAMS; i++) queue_four_times(&workers[i]);
    for (int i = 0; i < NEW_THREADS; i++) REQUIRE(pthread_join(workers[i].thread, NULL) == 0);

    for (uint64_t i = 0; i < STREAMS; i++) {
        OK(workers[i].status);
        OK(rms_device_synchronize(gpu, workers[i].stream));
        workload_check(&workers[i].work, i);
        workload_free(&workers[i].work);
        CUDA(cudaStreamDestroy(workers[i].stream));
    }
    rms_device_release(gpu);
}

/* The backend works on device 1 if there is one. Otherwise this shows less. */
TEST(the_current_device_stays_current) {
    int count = 0, current = -1;
    CUDA(cudaGetDeviceCount(&count));
    CUDA(cudaSetDevice(0));
    check_problem_on_gpu(count > 1 ? 1 : 0, with_scratch);
    CUDA(cudaGetDevice(&current));
    CHECK(current == 0);
}

TEST(the_gpu_still_works_after_running_out_of_memory) {
    rms_device *gpu = open_gpu(0);
    rms_tensor *tensor = NULL;
    FAILS(rms_tensor_empty(gpu, RMS_F32, RMS_SHAPE(INT64_C(1) << 42), &tensor), RMS_ERROR_MEMORY,
          "cannot allocate 17592186044416 bytes");
    check_problem(gpu, with_scratch);
    rms_device_release(gpu);
}

TEST(too_many_rows_are_refused_before_anything_is_written) {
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

/* Runs one step of training on the module's device, and returns y. Step 0 sets the weight. */
static rms_tensor *train(rms_module *norm, uint64_t step) {
    workload work = workload_new(rms_module_device(norm), (problem){21, 320, RMS_F32, 0}, step);
    rms_tensor **tensors = work.tensors, *y = rms_tensor_retain(tensors[Y]);
    if (step == 0) OK(rms_norm_set_weight(norm, tensors[WEIGHT]));
    OK(rms_module_forward(norm, tensors[X], y, NULL));
    OK(rms_module_backward(norm, tensors[X], tensors[DY], tensors[DX], NULL));
    workload_free(&work);
    return y;
}

TEST(a_module_moves_to_the_gpu_and_back_in_mid_training) {
    rms_device *cpu = open_cpu(), *gpu = open_gpu(0), *const route[] = {cpu, gpu, cpu};
    rms_module *moving = NULL, *on_cpu = NULL;
    OK(rms_norm_new(cpu, RMS_SHAPE(320), &moving));
    OK(rms_norm_new(cpu, RMS_SHAPE(320), &on_cpu));
    for (uint64_t step = 0; step < COUNT_OF(route); step++) {
        OK(rms_module_to(moving, route[step]));
        rms_tensor *y = train(moving, step), *expected_y = train(on_cpu, step);
        const rms_tensor *weight = rms_norm_weight(moving),
                         *expected_weight = rms_norm_weight(on_cpu);
        CHECK(rms_tensor_device(weight) == route[step]);
        CHECK(rms_tensor_device(rms_tensor_grad(weight)) == route[step]);
        CHECK(same_bits(y, expected_y));
        CHECK(same_bits(weight, expected_weight));
        CHECK(same_bits(rms_tensor_grad(weight), rms_tensor_grad(expected_weight)));
        rms_tensor_release(y);
        rms_tensor_release(expected_y);
    }
    rms_module_release(moving);
    rms_module_release(on_cpu);
    rms_device_release(gpu);
    rms_device_release(cpu);
}
