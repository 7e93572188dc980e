#include "fixtures.h"

#include <stdlib.h>

const char *const backends[3] = {"cpu", "mock", "flat"};
const rms_dtype dtypes[4] = {RMS_F32, RMS_F16, RMS_BF16, RMS_F64};

/* One of these is set. */
typedef struct kept {
    rms_device *device;
    rms_tensor *tensor;
    rms_module *module;
    rms_dict *dict;
    void *memory;
} kept;

static kept pool[4096];
static int pooled;

static kept add(kept object) {
    REQUIRE(pooled < LENGTH(pool));
    return pool[pooled++] = object;
}

rms_tensor *keep(rms_tensor *tensor) { return add((kept){.tensor = tensor}).tensor; }
rms_module *keep_module(rms_module *module) { return add((kept){.module = module}).module; }
rms_dict *keep_dict(rms_dict *dict) { return add((kept){.dict = dict}).dict; }

void *new_memory(int64_t bytes) {
    REQUIRE(pooled < LENGTH(pool));
    pool[pooled] = (kept){.memory = calloc(1, (size_t)bytes + 1)};
    REQUIRE(pool[pooled].memory);
    return pool[pooled++].memory;
}

static bool backend_fault_strikes(void) { return fault_strikes(FAULT_BACKEND); }

static void reset_mock(void) {
    mock = (mock_state){.features = MOCK_FEATURES, .fails = backend_fault_strikes};
}

/* Oldest first, so that every test also shows that objects keep alive what they need. */
void release_all(void) {
    fault_disarm();
    for (int i = 0; i < pooled; i++) {
        rms_device_release(pool[i].device);
        rms_tensor_release(pool[i].tensor);
        rms_module_release(pool[i].module);
        rms_dict_release(pool[i].dict);
        free(pool[i].memory);
    }
    pooled = 0;
    CHECK_THAT(heap_live == 0 && mock.live_buffers == 0 && mock.open_devices == 0,
               "left: %ld allocations, %ld buffers, %ld devices", heap_live, mock.live_buffers,
               mock.open_devices);
    CHECK(mock.violations == 0);
    heap_live = 0;
    reset_mock();
}

__attribute__((constructor)) static void set_up(void) {
    unsetenv("RMSNORM_BACKEND");
    unsetenv("RMSNORM_PLUGIN_PATH");
    heap_install();
    reset_mock();
    if (rms_backend_register(mock_entry) || rms_backend_register(flat_entry)) abort();
    suite_after_each(release_all);
}

rms_device *device_named(const char *backend) {
    rms_device *device;
    OK(rms_device_open(backend, &device));
    return add((kept){.device = device}).device;
}

rms_tensor *empty(rms_device *device, rms_dtype dtype, rms_shape shape) {
    rms_tensor *tensor;
    OK(rms_tensor_empty(device, dtype, shape, &tensor));
    return keep(tensor);
}

rms_tensor *randn(rms_device *device, rms_dtype dtype, rms_shape shape, uint64_t seed) {
    rms_tensor *tensor;
    OK(rms_tensor_randn(device, dtype, shape, seed, &tensor));
    return keep(tensor);
}

rms_tensor *tensor_of(rms_device *device, rms_dtype dtype, rms_shape shape, const double *values) {
    rms_tensor *tensor = empty(device, dtype, shape);
    OK(rms_tensor_write(tensor, values, RMS_F64, rms_tensor_count(tensor), NULL));
    return tensor;
}

rms_tensor *view_of(const rms_tensor *base, rms_shape shape, const int64_t *strides,
                    int64_t offset) {
    rms_tensor *view;
    OK(rms_tensor_view(base, shape, strides, offset, &view));
    return keep(view);
}

rms_tensor *packed_copy(const rms_tensor *tensor) {
    rms_tensor *copy;
    OK(rms_tensor_to(tensor, NULL, RMS_DTYPE_NONE, &copy));
    return keep(copy);
}

rms_tensor *empty_like(const rms_tensor *tensor) {
    return empty(rms_tensor_device(tensor), rms_tensor_dtype(tensor), rms_tensor_shape(tensor));
}

rms_module *new_norm(rms_device *device, rms_shape shape) {
    rms_module *norm;
    OK(rms_norm_new(device, shape, &norm));
    return keep_module(norm);
}

rms_dict *state_of(const rms_module *module, const char *prefix) {
    rms_dict *state;
    OK(rms_module_state_dict(module, prefix, &state));
    return keep_dict(state);
}

rms_external host_memory(void *data, rms_dtype dtype, rms_shape shape) {
    return (rms_external){.size = sizeof(rms_external),
                          .location = {RMS_MEMORY_HOST, 0},
                          .buffer = {data, 0},
                          .dtype = dtype,
                          .shape = shape};
}

double *values_of(const rms_tensor *tensor) {
    const int64_t count = rms_tensor_count(tensor);
    double *values = new_memory(count * (int64_t)sizeof *values);
    OK(rms_tensor_read(tensor, values, RMS_F64, count, NULL));
    return values;
}

bool identical(const double *a, const double *b, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (isnan(a[i]) ? !isnan(b[i]) : a[i] != b[i] || !signbit(a[i]) != !signbit(b[i]))
            return false;
    }
    return true;
}

bool holds(const rms_tensor *tensor, const double *values) {
    const double *actual = values_of(tensor);
    for (int64_t i = 0; i < rms_tensor_count(tensor); i++) {
        if (isnan(actual[i])) return false;
    }
    return rms_tensor_count(tensor) > 0 && identical(actual, values, rms_tensor_count(tensor));
}

bool same_values(const rms_tensor *a, const rms_tensor *b) {
    return rms_tensor_count(a) == rms_tensor_count(b) && holds(a, values_of(b));
}

bool filled_with(const rms_tensor *tensor, double value) {
    double *values = new_memory(rms_tensor_count(tensor) * (int64_t)sizeof *values);
    for (int64_t i = 0; i < rms_tensor_count(tensor); i++) values[i] = value;
    return holds(tensor, values);
}

rms_status forward(const rms_tensor *x, const rms_tensor *weight, rms_tensor *y) {
    const rms_forward_args args = rms_forward_defaults(x, weight, y);
    return rms_forward(&args);
}

rms_status backward(const rms_tensor *x, const rms_tensor *weight, const rms_tensor *dy,
                    rms_tensor *dx, rms_tensor *dweight) {
    const rms_backward_args args = rms_backward_defaults(x, weight, dy, dx, dweight);
    return rms_backward(&args);
}

static unsigned short generator[3];

void seed_draws(uint64_t seed) {
    seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 16;
    memcpy(generator, &seed, sizeof generator);
}

int64_t draw(int64_t low, int64_t high) {
    return low + (int64_t)(erand48(generator) * (double)(high - low + 1));
}
