#include <omp.h>

#include "suite.h"

#define THREADS 8

/* A thread that was started since the last roll call has not answered it. */
static int new_threads(void) {
    static _Thread_local bool answered;
    int count = 0;
#pragma omp parallel reduction(+ : count)
    {
        count += !answered;
        answered = true;
    }
    return count;
}

TEST(a_small_call_keeps_the_hosts_threads_alive) {
    omp_set_num_threads(THREADS);
    rms_device *device;
    rms_tensor *x;
    OK(rms_device_open("cpu", &device));
    OK(rms_tensor_ones(device, RMS_F32, RMS_SHAPE(8, 4096), &x)); /* work for two threads */
    const rms_forward_args args = rms_forward_defaults(x, NULL, x);
    CHECK(new_threads() == THREADS);
    OK(rms_forward(&args));
    CHECK(new_threads() == 0);
    rms_tensor_release(x);
    rms_device_release(device);
}
