/* Eight threads at once. They only record: CUnit is for the main thread. */
#include <pthread.h>

#include "classes.h"

enum { THREADS = 8, ROUNDS = 20 };

typedef struct worker {
    pthread_t thread;
    bool (*step)(struct worker *self);
    int number, failures;
    rms_module *module;
    rms_tensor *x, *y, *dweight;
    void *scratch;
} worker;

static pthread_barrier_t together;

static void *work(void *argument) {
    worker *self = argument;
    pthread_barrier_wait(&together);
    for (int round = 0; round < ROUNDS; round++) self->failures += !self->step(self);
    pthread_barrier_wait(&together);
    return NULL;
}

static void run_all(worker workers[THREADS], bool (*step)(worker *self)) {
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        workers[i].step = step;
        workers[i].number = i;
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        CHECK_THAT(workers[i].failures == 0, "thread %d failed %d times", i, workers[i].failures);
    }
    pthread_barrier_destroy(&together);
}

static bool open_and_use(worker *self) {
    static const char *const names[] = {"cpu", "reference", "mock", "auto"};
    rms_device *device = NULL;
    rms_tensor *x = NULL;
    float y = 0;
    const bool failed =
        rms_backend_register(mock_entry) ||
        (self->number % 4 == 3
             ? rms_device_open_for("auto", (rms_location){RMS_MEMORY_HOST, 0}, &device)
             : rms_device_open(names[self->number % 4], &device)) ||
        rms_tensor_ones(device, RMS_F16, RMS_SHAPE(1), &x) || forward(x, NULL, x) ||
        rms_tensor_read(x, &y, RMS_F32, 1, NULL);
    rms_device_release(device);
    rms_tensor_release(x);
    return !failed && y == 1;
}

/* First, so that no plugin is loaded yet. */
TEST(threads_race_to_load_open_and_close_backends) { run_all((worker[THREADS]){0}, open_and_use); }

static bool fail_in_own_words(worker *self) {
    char name[16];
    (void)snprintf(name, sizeof name, "absent-%d", self->number);
    rms_device *device;
    const rms_status status = rms_device_open(name, &device);
    pthread_barrier_wait(&together);
    return status == RMS_ERROR_NOT_FOUND && strstr(rms_last_error(), name);
}

TEST(each_thread_has_its_own_message) { run_all((worker[THREADS]){0}, fail_in_own_words); }

static bool apply_module(worker *self) {
    rms_tensor *view = NULL;
    const bool failed =
        rms_tensor_view(rms_norm_weight(self->module), RMS_SHAPE(1), NULL, 0, &view) ||
        rms_module_forward(self->module, self->x, self->y, NULL);
    rms_tensor_release(view);
    return !failed;
}

/* Half of the inputs need scratch, in growing amounts. On cpu, the largest start OpenMP teams. */
TEST(threads_share_a_device_and_a_module) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_module *norm = random_norm(device, RMS_F32, 256, 1);
        worker workers[THREADS] = {0};
        for (int i = 0; i < THREADS; i++) {
            const rms_shape shape = RMS_SHAPE(b == 0 ? 1 + 24 * i : 1 + i, 256);
            workers[i].module = norm;
            workers[i].x = view_of(randn(device, RMS_F32, shape, (uint64_t)i), shape,
                                   i % 2 ? STRIDES(1, shape.dims[0]) : NULL, 0);
            workers[i].y = empty_like(workers[i].x);
        }
        run_all(workers, apply_module);
        for (int i = 0; i < THREADS; i++) {
            rms_tensor *alone = empty_like(workers[i].x);
            OK(rms_module_forward(norm, workers[i].x, alone, NULL));
            CHECK(same_values(workers[i].y, alone));
        }
    }
}

static bool take_gradient(worker *self) {
    const bool failed =
        backward(self->x, rms_norm_weight(self->module), self->x, self->y, self->dweight);
    self->scratch = mock_latest.call.scratch.handle;
    return !failed;
}

/* One stream handle may name a different stream on each thread, as cudaStreamPerThread does. */
TEST(threads_never_share_scratch) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_module *norm = random_norm(device, RMS_F32, 64, 1);
        const rms_tensor *weight = rms_norm_weight(norm);
        worker workers[THREADS] = {0};
        for (int i = 0; i < THREADS; i++) {
            workers[i].module = norm;
            workers[i].x = randn(device, RMS_F32, RMS_SHAPE(b == 0 ? 600 : 20, 64), (uint64_t)i);
            workers[i].y = empty_like(workers[i].x);
            workers[i].dweight = empty_like(weight);
        }
        run_all(workers, take_gradient);
        for (int i = 0; i < THREADS; i++) {
            rms_tensor *alone = empty_like(weight);
            OK(backward(workers[i].x, weight, workers[i].x, NULL, alone));
            CHECK(same_values(workers[i].dweight, alone));
            for (int k = 0; b > 0 && k < i; k++) CHECK(workers[i].scratch != workers[k].scratch);
        }
    }
}
