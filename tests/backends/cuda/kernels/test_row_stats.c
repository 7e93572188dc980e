/* The kernels estimate a row's stats, and must notice where that could round the wrong way. */
#include "workload.h"

enum { WIDTH = 64 };

static void set_first_element(rms_tensor *row, float value) {
    OK(rms_tensor_write(row, (float[WIDTH]){value}, RMS_F32, WIDTH, NULL));
}

/* One row, in which x, the weight and dy are zero but for their first element. With x and the
 * weight at 1, rstd is 1 / sqrt(eps + 1/64), and mean_g_xhat is rstd * dy / 64. */
static workload one_hot_row(rms_device *device) {
    workload work = workload_new(device, (problem){1, WIDTH, RMS_F32, 0}, 1);
    set_first_element(work.tensors[X], 1);
    set_first_element(work.tensors[BACKWARD_X], 1);
    set_first_element(work.tensors[WEIGHT], 1);
    return work;
}

static void run_with(workload *work, double eps, float dy) {
    work->forward.eps = work->backward.eps = eps;
    set_first_element(work->tensors[DY], dy);
    OK(workload_queue(work, NULL));
}

/* Tries values of eps that give this rstd, to within a few ulp of f64 on either side. */
static void check_around(workload *on_gpu, workload *on_cpu, double rstd, float dy) {
    for (int ulps = -2; ulps <= 2; ulps++) {
        const double eps = (1 + ulps * 0x1p-52) / (rstd * rstd) - 1.0 / WIDTH;
        run_with(on_gpu, eps, dy);
        run_with(on_cpu, eps, dy);
        CHECK(same_bits(on_gpu->tensors[Y], on_cpu->tensors[Y]));
        CHECK(same_bits(on_gpu->tensors[DX], on_cpu->tensors[DX]));
    }
}

TEST(stats_near_a_tie_round_as_on_the_cpu) {
    rms_device *gpu = open_gpu(0), *cpu = open_cpu();
    workload on_gpu = one_hot_row(gpu), on_cpu = one_hot_row(cpu);
    for (int i = 0; i < 40; i++) {
        /* This lies halfway between two f32 values, which are 2^-21 apart here. */
        const double tie = 7.75 + (2 * i + 1) * 0x1p-22;
        check_around(&on_gpu, &on_cpu, tie, 5);             /* rstd is at the tie */
        check_around(&on_gpu, &on_cpu, tie * (2.0 / 3), 3); /* mean_g_xhat is at tie / 32 */
    }
    workload_free(&on_gpu);
    workload_free(&on_cpu);
    rms_device_release(gpu);
    rms_device_release(cpu);
}
