#include "fixtures.h"

#include <dirent.h>
#include <rmsnorm/scalar.h>

int thread_count(void) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        count += entry->d_name[0] != '.';
    if (threads) closedir(threads);
    return count;
}

/* An eps of 3 turns ones into halves. */
bool computes(int64_t rows) {
    rms_device *device = NULL;
    rms_tensor *x = NULL;
    bool right = !rms_device_open("cpu", &device) &&
                 !rms_tensor_ones(device, RMS_F16, RMS_SHAPE(rows, WIDTH), &x);
    rms_forward_args args = rms_forward_defaults(x, NULL, x);
    args.eps = 3;
    right = right && !rms_forward(&args);
    for (int64_t i = 0; right && i < rows * WIDTH; i++)
        right = rms_load(rms_tensor_data(x), RMS_F16, i) == 0.5;
    rms_tensor_release(x);
    rms_device_release(device);
    return right;
}

int new_members(void) {
    static _Thread_local bool answered;
    int count = 0;
#pragma omp parallel reduction(+ : count)
    {
        count += !answered;
        answered = true;
    }
    return count;
}
