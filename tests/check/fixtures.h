/* What the tests of the checkers share. Linking this also registers the backend "mock", which has
 * every feature up to the weight offset, and so no residual and no gate. */
#ifndef TESTS_CHECK_FIXTURES_H
#define TESTS_CHECK_FIXTURES_H

#include <rmsnorm/check.h>

#include "common/scoped.h"
#include "suite.h"

/* The path of a backend that is built from faulty.c. */
#define FAULTY_PLUGIN(name) FAULTY "/rmsnorm-" name ".so"

/* These two end the test if they fail. */
rms_device *open_device(const char *name);
rms_tensor *random_tensor(const char *device, rms_dtype dtype, rms_shape shape, uint64_t seed);

/* The defaults, with no devices yet. */
rms_check_args args_with_x(const rms_tensor *x);

/* Runs rms_check on the two devices of these names. */
rms_status check_on(const char *first, const char *second, rms_check_args args,
                    rms_check_report *report);

/* What the library has allocated since watch_allocations. */
typedef struct allocation_log {
    int live_count;
    size_t live_bytes, peak_bytes;
    /* This many allocations will succeed, and then one fails. It is negative if none is to fail,
     * and also once that one has. */
    int countdown;
} allocation_log;

extern allocation_log allocations;

/* Installs an allocator that keeps that log until the test ends. No device may be open. */
void watch_allocations(void);

#endif
