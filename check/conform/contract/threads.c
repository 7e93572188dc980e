/* Many calls: side by side on threads, and one after another. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "check/conform/contract/contract.h"

enum { THREADS = 6, CALLS = 100 };

/* Each call builds on the one before, so that one that is lost or spoiled shows at the end. */
static spec cumulative_spec(const subject *it, rms_direction direction, uint32_t seed) {
    spec s = small_spec(it, direction, seed);
    s.over[RMS_Y] = RMS_X;
    s.options[RMS_ACCUMULATE] = direction == RMS_BACKWARD;
    return s;
}

typedef struct worker {
    rms_device *device;
    spec spec;
    bool has_stream;
    atomic_int *absent; /* threads that are not yet ready to start */
    arrays inputs, outputs;
    fault fault;
} worker;

static void *work(void *user) {
    worker *w = user;
    trial t = {0};
    rms_status status = begin_trial(&t, w->device, &w->spec, &w->inputs, &w->outputs);
    if (!status && w->has_stream) status = rms_stream_create(w->device, &t.args.stream);
    if (w->absent) --*w->absent;
    while (w->absent && *w->absent > 0) sched_yield();
    for (int i = 0; i < CALLS && !status; i++) status = rms_run(&t.args);
    if (!status) status = rms_device_synchronize(w->device, t.args.stream);
    if (!status) status = collect_trial(&t, &w->outputs, &w->fault);
    if (status)
        set_fault(&w->fault, status == RMS_ERROR_UNSUPPORTED ? REFUSED : CALL_FAILED, "%s",
                  rms_last_error());
    rms_stream_destroy(w->device, t.args.stream);
    release_trial(&t);
    return NULL;
}

rms_status test_threads(subject *it, int on_both_devices) {
    worker *alone = rms_allocate(2L * THREADS, sizeof *alone), *together = alone + THREADS;
    if (!alone) return RMS_ERROR_MEMORY;
    atomic_int absent = THREADS;
    rms_status status = RMS_OK;
    for (int i = 0; i < THREADS && !status; i++) {
        alone[i] = (worker){.device = on_both_devices && i / 2 % 2 ? it->other : it->device,
                            .spec = cumulative_spec(it, i % 2, (uint32_t)i),
                            .has_stream = i >= 4 && it->slots->create_stream};
        alone[i].spec.own_scratch = i == 1;
        status = draw_inputs(&alone[i].spec, &alone[i].inputs);
        together[i] = alone[i];
        together[i].absent = &absent;
        if (!status) work(&alone[i]);
        if (alone[i].fault.kind == REFUSED) status = RMS_ERROR_UNSUPPORTED;
    }
    pthread_t threads[THREADS];
    int started = 0;
    while (!status && started < THREADS &&
           pthread_create(&threads[started], NULL, work, &together[started]) == 0)
        started++;
    absent -= THREADS - started;
    if (!status && started < THREADS) status = RMS_ERROR_UNSUPPORTED;
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        if (!status && alone[i].fault.kind) it->fault = alone[i].fault;
        if (!status && together[i].fault.kind)
            set_fault(&it->fault, NOT_THREAD_SAFE, "%s", together[i].fault.detail);
        if (!status && !it->fault.kind)
            expect_same(&alone[i].spec, &alone[i].outputs, &together[i].outputs, NOT_THREAD_SAFE,
                        "beside other threads", &it->fault);
        free_arrays(&alone[i].inputs);
        free_arrays(&alone[i].outputs);
        free_arrays(&together[i].outputs);
    }
    rms_free(alone);
    return status;
}

/* A driver keeps something on the host for each buffer or event, so their leaks show here too. */
static unsigned heap_bytes(void) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* mallinfo2 needs glibc 2.33 */
    const struct mallinfo heap = mallinfo();
#pragma GCC diagnostic pop
    return (unsigned)heap.uordblks + (unsigned)heap.hblkhd;
}

/* A call, and on a device one use of each slot that makes something. */
static rms_status use_once(const subject *it, const trial *t) {
    TRY(rms_run(&t->args));
    if (it->slots->memory == RMS_MEMORY_HOST) return RMS_OK;
    rms_tensor *copy = NULL;
    void *stream = NULL;
    TRY(rms_tensor_to(t->args.tensors[RMS_X], NULL, RMS_DTYPE_NONE, &copy));
    rms_tensor_release(copy);
    if (it->slots->create_stream) TRY(rms_stream_create(it->device, &stream));
    rms_stream_destroy(it->device, stream);
    return rms_device_synchronize(it->device, NULL);
}

rms_status test_leaks(subject *it, int direction) {
    enum { ROUNDS = 6, LEAST_BYTES = 16 }; /* a cache stops growing, and a leak never does */
    const spec s = small_spec(it, (rms_direction)direction, 0);
    arrays inputs = {0}, outputs = {0};
    trial t = {0};
    rms_status status = draw_inputs(&s, &inputs);
    if (!status) status = begin_trial(&t, it->device, &s, &inputs, &outputs);
    int rounds = 0, growth = CALLS * LEAST_BYTES;
    for (; !status && rounds < ROUNDS && growth >= CALLS * LEAST_BYTES; rounds++) {
        const unsigned before = heap_bytes();
        for (int i = 0; i < CALLS && !status; i++) status = use_once(it, &t);
        growth = (int)(heap_bytes() - before);
    }
    if (!status && growth >= CALLS * LEAST_BYTES)
        set_fault(&it->fault, LEAK, "the heap grows by about %d bytes with each call",
                  growth / CALLS);
    release_trial(&t);
    free_arrays(&inputs);
    free_arrays(&outputs);
    return status;
}
