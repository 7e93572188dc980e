/* The kernels reach elements whose offsets do not fit 32 bits. The emulator maps large memory
 * lazily, and so can take rows that are far apart. It runs the two dense tests on small sizes. */
#include "workload.h"

/* A dense tensor is this many copies of a small pattern of rows, and so just past 2^31 elements. */
enum { WIDTH = 4096, PATTERN_ROWS = 3, PATTERN_ELEMENTS = PATTERN_ROWS * WIDTH };
#define COPIES EMULATED_OR_REAL(INT64_C(2), (INT64_C(1) << 31) / PATTERN_ELEMENTS + 1)

static rms_tensor *view_of(const rms_tensor *base, rms_shape shape, const int64_t *strides,
                           int64_t offset) {
    rms_tensor *view = NULL;
    OK(rms_tensor_view(base, shape, strides, offset, &view));
    return view;
}

/* The first rows of all operands lie side by side in one buffer, and so do their second rows. */
TEST(rows_2_31_elements_apart) {
    const int64_t gap = INT64_C(1) << 31;
    rms_device *gpu = open_gpu(0);
    workload work = workload_new(gpu, (problem){2, WIDTH, RMS_BF16, 0}, 1);
    rms_tensor **tensors = work.tensors, *memory = NULL;
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(gap + (int64_t)TENSOR_COUNT * WIDTH), &memory));
    for (tensor_id id = X; id < TENSOR_COUNT; id++) {
        if (!tensors[id] || id == WEIGHT || id == DWEIGHT) continue;
        rms_tensor *spread =
            view_of(memory, RMS_SHAPE(2, WIDTH), (int64_t[]){gap, 1}, (int64_t)id * WIDTH);
        OK(rms_tensor_copy(spread, tensors[id], NULL));
        rms_tensor_release(tensors[id]);
        tensors[id] = spread;
    }
    work.forward = rms_forward_defaults(tensors[X], tensors[WEIGHT], tensors[Y]);
    work.backward = rms_backward_defaults(tensors[BACKWARD_X], tensors[WEIGHT], tensors[DY],
                                          tensors[DX], tensors[DWEIGHT]);
    OK(workload_queue(&work, NULL));
    workload_check(&work, 1);
    workload_free(&work);
    rms_tensor_release(memory);
    rms_device_release(gpu);
}

static rms_tensor *dense_copies_of(const rms_tensor *pattern) {
    const rms_shape shape = RMS_SHAPE(COPIES, PATTERN_ROWS, WIDTH);
    rms_tensor *repeated = view_of(pattern, shape, (int64_t[]){0, WIDTH, 1}, 0), *dense = NULL;
    OK(rms_tensor_to(repeated, NULL, RMS_DTYPE_NONE, &dense));
    rms_tensor_release(repeated);
    return dense;
}

/* Compares the first, the middle and the last copy with the pattern. */
static void check_copies(const rms_tensor *dense, const rms_tensor *pattern) {
    const int64_t copies[] = {0, COPIES / 2, COPIES - 1};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        rms_tensor *copy =
            view_of(dense, rms_tensor_shape(pattern), NULL, copies[i] * PATTERN_ELEMENTS);
        CHECK(same_bits(copy, pattern));
        rms_tensor_release(copy);
    }
}

TEST(a_dense_tensor_past_2_31_elements) {
    rms_device *gpu = open_gpu(0);
    workload small = workload_new(gpu, (problem){PATTERN_ROWS, WIDTH, RMS_BF16, NO_DWEIGHT}, 1);
    OK(workload_queue(&small, NULL));
    workload_check(&small, 1);
    rms_tensor **patterns = small.tensors;

    rms_tensor *x = dense_copies_of(patterns[X]);
    const rms_forward_args forward = rms_forward_defaults(x, patterns[WEIGHT], x);
    OK(rms_forward(&forward));
    check_copies(x, patterns[Y]);
    rms_tensor_release(x);

    x = dense_copies_of(patterns[BACKWARD_X]);
    rms_tensor *dy = dense_copies_of(patterns[DY]);
    const rms_backward_args backward =
        rms_backward_defaults(x, patterns[WEIGHT], dy, dy, patterns[DWEIGHT]);
    OK(rms_backward(&backward));
    check_copies(dy, patterns[DX]);
    rms_tensor_release(x);
    rms_tensor_release(dy);
    workload_free(&small);
    rms_device_release(gpu);
}

/* Every seventh element is negative. */
static rms_tensor *pattern_of_magnitude(rms_device *device, float magnitude) {
    static float values[PATTERN_ELEMENTS];
    for (int i = 0; i < PATTERN_ELEMENTS; i++) values[i] = i % 7 ? magnitude : -magnitude;
    rms_tensor *pattern = NULL;
    OK(rms_tensor_empty(device, RMS_BF16, RMS_SHAPE(PATTERN_ROWS, WIDTH), &pattern));
    OK(rms_tensor_write(pattern, values, RMS_F32, PATTERN_ELEMENTS, NULL));
    return pattern;
}

/* With no eps, a row of 2 and -2 becomes 1 and -1, to well within what bf16 rounds away. */
TEST(one_row_past_2_31_elements) {
    rms_device *gpu = open_gpu(0);
    rms_tensor *twos = pattern_of_magnitude(gpu, 2), *ones = pattern_of_magnitude(gpu, 1);
    rms_tensor *x = dense_copies_of(twos);
    rms_forward_args args = rms_forward_defaults(x, NULL, x);
    args.normalized_rank = 3;
    args.eps = 0;
    OK(rms_forward(&args));
    check_copies(x, ones);
    rms_tensor_release(x);
    rms_tensor_release(twos);
    rms_tensor_release(ones);
    rms_device_release(gpu);
}
