/* How much of its caller's stack the library takes, and of OpenMP's. */
#include <pthread.h>
#include <sys/mman.h>

#include "fixtures.h"

#define KIB ((size_t)1024)
#define REGION (128 * KIB)
#define PAINT 0x5a

static rms_forward_args forward_call;
static rms_backward_args backward_call;
static const char *entered_at;

enum {
    MIXED = 1,
    OPTIONS = 2,
    TRANSPOSED = 4,
    EXTREME = 8,
    THREADED = 16,
    GATED = 32,
    MODULATED = 64, /* it cannot go with GATED */
    SCENES = 96
};

static void set_scene(const char *backend, rms_dtype dtype, int scene) {
    rms_device *device = device_named(backend);
    const int64_t rows = scene & THREADED ? 40 : 4, width = 1100;
    const rms_shape shape = RMS_SHAPE(rows, width);
    const rms_tensor *row = randn(device, dtype, RMS_SHAPE(width), 1);
    const rms_tensor *x = packed_copy(view_of(row, shape, STRIDES(0, 1), 0));
    if (scene & TRANSPOSED) x = view_of(x, shape, STRIDES(1, rows), 0);
    const rms_tensor *weight = randn(device, scene & MIXED ? RMS_F32 : dtype, RMS_SHAPE(width), 2);
    rms_tensor *out = empty(device, scene & MIXED ? RMS_F32 : dtype, shape);
    forward_call = rms_forward_defaults(x, weight, out);
    backward_call = rms_backward_defaults(x, weight, x, out, empty_like(weight));
    if (scene & EXTREME) forward_call.eps = backward_call.eps = 1e300;
    if (scene & GATED) {
        forward_call.gate = backward_call.gate = x;
        forward_call.gate_order = backward_call.gate_order =
            scene & MIXED ? RMS_GATE_BEFORE : RMS_GATE_AFTER;
        forward_call.groups = backward_call.groups = 2;
        backward_call.dgate = empty_like(x);
    }
    if (scene & MODULATED) {
        /* This bias takes backward through two passes, and the second through pieces. */
        forward_call.bias = backward_call.bias = x;
        backward_call.dbias = empty_like(x);
        forward_call.factor = backward_call.factor = 2;
        forward_call.activation = backward_call.activation = RMS_ACTIVATION_SILU;
        forward_call.exact_sum = scene & OPTIONS;
    }
    if (!(scene & OPTIONS)) return;
    forward_call.weight_offset = backward_call.weight_offset = 1;
    forward_call.residual = backward_call.dsum = x;
    forward_call.sum = empty_like(x);
}

static void *compute(void *status) {
    entered_at = __builtin_frame_address(0);
    *(bool *)status = !rms_forward(&forward_call) && !rms_backward(&backward_call);
    return NULL;
}

static void *open_and_fail(void *status) {
    entered_at = __builtin_frame_address(0);
    rms_device *device = NULL;
    *(bool *)status = !rms_device_open_for("auto", (rms_location){RMS_MEMORY_HOST, 0}, &device) &&
                      rms_device_open("absent", &device) == RMS_ERROR_NOT_FOUND;
    rms_device_release(device);
    return NULL;
}

static char *painted_region(void) {
    void *region = mmap(NULL, REGION, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(region != MAP_FAILED);
    return memset(region, PAINT, REGION);
}

static size_t untouched(const char *region) {
    size_t count = 0;
    while (count < REGION && region[count] == PAINT) count++;
    return count;
}

static size_t stack_taken(void *(*body)(void *)) {
    char *region = painted_region();
    pthread_attr_t attributes;
    pthread_t thread;
    bool worked = false;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, region, REGION);
    if (pthread_create(&thread, &attributes, body, &worked) == 0) pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    CHECK(worked);
    const size_t taken = (size_t)(entered_at - region) - untouched(region);
    munmap(region, REGION);
    return taken;
}

TEST(opening_a_device_takes_at_most_64_kib) {
    const size_t taken = stack_taken(open_and_fail);
    CHECK_THAT(taken <= 64 * KIB, "it takes %zu bytes", taken);
}

/* The caller is a member of its team, so this covers what the other members run. */
TEST(no_forward_or_backward_takes_more_than_24_kib) {
    size_t most = 0;
    for (int i = 0; i < 2 * LENGTH(dtypes) * SCENES; i++) {
        const int scene = i / 2 % SCENES;
        if (i % 2 && scene & THREADED) continue; /* reference has no threads */
        set_scene(i % 2 ? "reference" : "cpu", dtypes[i / 2 / SCENES], scene);
        const size_t taken = stack_taken(compute);
        CHECK_THAT(taken <= 24 * KIB, "case %d takes %zu bytes", i, taken);
        if (taken > most) most = taken;
        release_all();
    }
    printf("(%zu bytes) ", most);
}
