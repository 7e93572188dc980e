/* Short ways to make what a test needs. Whatever these return is released after the test, which
 * then fails if any host memory, device buffer or device is left. For the main thread only. */
#ifndef TESTS_FIXTURES_H
#define TESTS_FIXTURES_H

#include <math.h>

#include "common/call.h"
#include "common/private_api.h"
#include "common/structs.h"
#include "faults.h"
#include "mock.h"
#include "suite.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define STRIDES(...) ((const int64_t[]){__VA_ARGS__})
#define VALUES(...) ((const double[]){__VA_ARGS__})
#define REFUSED(call, words) FAILS(call, RMS_ERROR_ARGUMENT, words)

/* Host memory, opaque handles and device addresses. */
extern const char *const backends[3];
extern const rms_dtype dtypes[4];

rms_tensor *keep(rms_tensor *tensor);
rms_module *keep_module(rms_module *module);
rms_dict *keep_dict(rms_dict *dict);
void *new_memory(int64_t bytes);
/* Does now what is done after each test. */
void release_all(void);

rms_device *device_named(const char *backend);
rms_tensor *empty(rms_device *device, rms_dtype dtype, rms_shape shape);
rms_tensor *randn(rms_device *device, rms_dtype dtype, rms_shape shape, uint64_t seed);
rms_tensor *tensor_of(rms_device *device, rms_dtype dtype, rms_shape shape, const double *values);
rms_tensor *view_of(const rms_tensor *base, rms_shape shape, const int64_t *strides,
                    int64_t offset);
rms_tensor *packed_copy(const rms_tensor *tensor);
rms_tensor *empty_like(const rms_tensor *tensor);
rms_module *new_norm(rms_device *device, rms_shape shape);
rms_dict *state_of(const rms_module *module, const char *prefix);
rms_external host_memory(void *data, rms_dtype dtype, rms_shape shape);

/* The elements in row-major order. */
double *values_of(const rms_tensor *tensor);
/* Equal values and signs. NaN equals only NaN. */
bool identical(const double *a, const double *b, int64_t count);
/* These two are false for an empty tensor, and for one that has a NaN. */
bool holds(const rms_tensor *tensor, const double *values);
bool same_values(const rms_tensor *a, const rms_tensor *b);
bool filled_with(const rms_tensor *tensor, double value);

/* With the default options. */
rms_status forward(const rms_tensor *x, const rms_tensor *weight, rms_tensor *y);
rms_status backward(const rms_tensor *x, const rms_tensor *weight, const rms_tensor *dy,
                    rms_tensor *dx, rms_tensor *dweight);

/* A seeded generator: an integer from `low` to `high`, both included. */
void seed_draws(uint64_t seed);
int64_t draw(int64_t low, int64_t high);

#endif
