/* The overlap rule against brute force, which marks every byte. */
#include "fixtures.h"

enum { ARENA = 1 << 13, CASES = 30000 };

typedef struct placed {
    rms_tensor *tensor;
    int64_t size, count;
    int64_t at[4 * 4 * 4 * 4]; /* each element's first byte */
} placed;

static placed place(rms_device *device, void *arena, rms_shape shape, const int64_t *strides,
                    rms_dtype dtype, int64_t offset) {
    placed made = {.size = rms_dtype_size(dtype)};
    rms_external external = host_memory(arena, dtype, shape);
    external.location = rms_device_location(device);
    external.buffer.offset = ARENA / 2 + offset * made.size;
    external.strides = strides;
    OK(rms_tensor_wrap(device, &external, &made.tensor));
    made.count = rms_tensor_count(made.tensor);
    for (int64_t i = 0; i < made.count; i++) {
        made.at[i] = external.buffer.offset;
        for (int64_t axis = shape.rank - 1, rest = i; axis >= 0; rest /= shape.dims[axis--])
            made.at[i] += rest % shape.dims[axis] * strides[axis] * made.size;
    }
    return made;
}

typedef enum verdict { APART, IN_PLACE, ITSELF, PARTLY, VERDICTS } verdict;

static verdict brute_force(const placed *x, const placed *y) {
    bool written[ARENA] = {false};
    for (int64_t i = 0; i < y->count; i++) {
        if (written[y->at[i]]) return ITSELF;
        memset(&written[y->at[i]], true, (size_t)y->size);
    }
    if (x->size == y->size && memcmp(x->at, y->at, sizeof x->at) == 0) return IN_PLACE;
    for (int64_t i = 0; i < x->count; i++) {
        if (memchr(&written[x->at[i]], true, (size_t)x->size)) return PARTLY;
    }
    return APART;
}

static verdict try_case(rms_device *device, void *arena, int seed) {
    seed_draws((uint64_t)seed);
    rms_shape shape = {.rank = (int32_t)draw(1, 4)};
    int64_t strides[2][4];
    const int64_t most = draw(2, 40);
    const bool alike = draw(0, 2) == 0;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = draw(1, 4);
        strides[0][axis] = draw(-most, most);
        strides[1][axis] = alike && shape.dims[axis] > 1 ? strides[0][axis] : draw(-most, most);
    }
    const placed x = place(device, arena, shape, strides[0], dtypes[draw(0, 3)], 0);
    const rms_dtype dtype = dtypes[draw(0, 3)];
    const placed y = place(device, arena, shape, strides[1], dtype, draw(0, 3) ? draw(-9, 9) : 0);

    const rms_forward_args args = rms_forward_defaults(x.tensor, NULL, y.tensor);
    int64_t bytes;
    const verdict expected = brute_force(&x, &y);
    if (expected == APART || expected == IN_PLACE) {
        CHECK_THAT(!rms_forward_scratch_size(&args, &bytes), "seed %d: %s", seed, rms_last_error());
    } else {
        CHECK_THAT(rms_forward_scratch_size(&args, &bytes) == RMS_ERROR_ARGUMENT &&
                       strstr(rms_last_error(), expected == ITSELF ? "itself" : "overlaps x"),
                   "seed %d: the overlap was missed", seed);
    }
    rms_tensor_release(x.tensor);
    rms_tensor_release(y.tensor);
    return expected;
}

TEST(random_layouts) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        void *arena = rms_tensor_buffer(empty(device, RMS_F16, RMS_SHAPE(ARENA / 2))).handle;
        int seen[VERDICTS] = {0};
        for (int seed = b; seed < CASES; seed += LENGTH(backends))
            seen[try_case(device, arena, seed)]++;
        for (int i = 0; i < VERDICTS; i++) CHECK(seen[i] >= 100);
    }
}

/* Only checked, never run, so the memory need not exist. */
static rms_tensor *imagined(rms_shape shape, const int64_t *strides, int64_t offset) {
    rms_external external = host_memory((void *)(UINT64_C(1) << 60), RMS_F16, shape);
    external.buffer.offset = 2 * offset;
    external.strides = strides;
    rms_tensor *tensor;
    OK(rms_tensor_wrap(device_named("cpu"), &external, &tensor));
    return keep(tensor);
}

static rms_status check_only(const rms_tensor *x, rms_tensor *y) {
    const rms_forward_args args = rms_forward_defaults(x, NULL, y);
    return rms_forward_scratch_size(&args, &(int64_t){0});
}

TEST(huge_slices_of_one_array_are_decided_exactly) {
    const rms_shape heads = RMS_SHAPE(1000, 1000000, 32, 128);
    const int64_t qkv[] = {INT64_C(12288000000), 12288, 128, 1};
    OK(check_only(imagined(heads, qkv, 0), imagined(heads, qkv, 4096)));
    REFUSED(check_only(imagined(heads, qkv, 0), imagined(heads, qkv, 4095)), "y overlaps x");

    /* The left half of each row, into the right half of every second row. */
    const rms_shape halves = RMS_SHAPE(10000000, 64);
    const rms_tensor *left = imagined(halves, STRIDES(128, 1), 0);
    OK(check_only(left, imagined(halves, STRIDES(256, 1), 64)));
    REFUSED(check_only(left, imagined(halves, STRIDES(256, 1), 65)), "y overlaps x");
}

/* These two share nothing, but only a long search would show it. */
TEST(a_layout_too_tangled_to_decide_is_refused) {
    const rms_shape shape = RMS_SHAPE(10000000, 2);
    REFUSED(check_only(imagined(shape, STRIDES(70, 1), 0), imagined(shape, STRIDES(110, 1), 5)),
            "y overlaps x");
}
