/* Module classes written as a user would. */
#ifndef TESTS_CLASSES_H
#define TESTS_CLASSES_H

#include "fixtures.h"

/* y = second(first(x)), with children of those names. Released after the test. */
rms_module *new_chain(rms_module *first, rms_module *second);

/* RMSNorm by a cached copy of its parameter "gain", which refresh_caches makes. It has no
 * backward. Released after the test. */
rms_module *new_cached(rms_tensor *gain);

/* A norm of this width and dtype whose weight is drawn from the seed. */
rms_module *random_norm(rms_device *device, rms_dtype dtype, int64_t width, uint64_t seed);

#endif
