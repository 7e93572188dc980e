#include "fixtures.h"

#include <dirent.h>
#include <rmsnorm/scalar.h>

int thread_count(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return 0;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.') count++;
    closedir(threads);
    return count;
}

int new_threads_in_region(void) {
    static _Thread_local bool has_been_counted;
    int count = 0;
#pragma omp parallel reduction(+ : count)
    {
        if (!has_been_counted) count++;
        has_been_counted = true;
    }
    return count;
}

bool normalizes_ones(const rms_tensor *ones, rms_tensor *output) {
    rms_forward_args args = rms_forward_defaults(ones, NULL, output);
    args.eps = 3; /* 1 / sqrt(1 + 3) is exactly 0.5 */
    if (rms_forward(&args) != RMS_OK) return false;
    const void *data = rms_tensor_data(output);
    const rms_dtype dtype = rms_tensor_dtype(output);
    for (int64_t i = 0, count = rms_tensor_count(output); i < count; i++)
        if (rms_load(data, dtype, i) != 0.5) return false;
    return true;
}

bool computes_correctly(int64_t rows) {
    rms_device *device = NULL;
    rms_tensor *x = NULL;
    const bool is_correct =
        rms_device_open("cpu", &device) == RMS_OK &&
        rms_tensor_ones(device, RMS_F16, RMS_SHAPE(rows, WIDTH), &x) == RMS_OK &&
        normalizes_ones(x, x);
    rms_tensor_release(x);
    rms_device_release(device);
    return is_correct;
}
