#include "tests/check/fixtures.h"

#include <malloc.h>
#include <stdlib.h>

#include "mock.h"

allocation_log allocations;

static void restore_allocator(void) { rms_set_allocator(NULL); }

__attribute__((constructor)) static void set_up(void) {
    mock.features &= ~(uint64_t)RMS_FEATURE_RESIDUAL;
    (void)rms_backend_register(mock_entry);
    suite_after_each(restore_allocator);
}

rms_device *open_device(const char *name) {
    rms_device *device = NULL;
    OK(rms_device_open(name, &device));
    return device;
}

rms_tensor *random_tensor(const char *device, rms_dtype dtype, rms_shape shape, uint64_t seed) {
    SCOPED(rms_device) *opened = open_device(device);
    rms_tensor *tensor = NULL;
    OK(rms_tensor_randn(opened, dtype, shape, seed, &tensor));
    return tensor;
}

rms_check_args args_with_x(const rms_tensor *x) {
    rms_check_args args = rms_check_defaults(NULL, NULL);
    args.x = x;
    return args;
}

rms_status check_on(const char *first, const char *second, rms_check_args args,
                    rms_check_report *report) {
    SCOPED(rms_device) *first_device = open_device(first);
    SCOPED(rms_device) *second_device = open_device(second);
    args.devices[0] = first_device;
    args.devices[1] = second_device;
    return rms_check(&args, report);
}

static void *allocate(size_t bytes, size_t alignment) {
    if (allocations.countdown >= 0 && allocations.countdown-- == 0) return NULL;
    void *memory = NULL;
    if (posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, bytes) != 0)
        return NULL;
    allocations.live_count++;
    allocations.live_bytes += malloc_usable_size(memory);
    if (allocations.live_bytes > allocations.peak_bytes)
        allocations.peak_bytes = allocations.live_bytes;
    return memory;
}

static void release(void *memory) {
    allocations.live_count--;
    allocations.live_bytes -= malloc_usable_size(memory);
    free(memory);
}

void watch_allocations(void) {
    allocations = (allocation_log){.countdown = -1};
    rms_set_allocator(&(rms_allocator){allocate, release});
}
