/* Offsets past 32 bits. The emulator maps large memory lazily, and so can do rows far apart, but
 * runs the two dense tests on small sizes. */
#include "layer.h"

#define COPIES WHEN_EMULATED(INT64_C(2), (INT64_C(1) << 31) / 4096 / 3 + 1)

static const problem pattern = {3, 4096, RMS_BF16, NO_DWEIGHT};

static rms_tensor *view(const rms_tensor *base, rms_shape shape, const int64_t *strides,
                        int64_t offset) {
    rms_tensor *result = NULL;
    OK(rms_tensor_view(base, shape, strides, offset, &result));
    return result;
}

TEST(rows_far_apart) {
    const int64_t gap = INT64_C(1) << 31;
    rms_device *gpu = open_gpu(0);
    layer work = layer_new(gpu, (problem){2, 4096, RMS_BF16, 0}, 1);
    rms_tensor *room = NULL;
    OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(gap + TENSORS * INT64_C(4096)), &room));
    rms_tensor **t = work.tensors;
    for (int role = 0; role < TENSORS; role++) {
        if (!t[role] || role == WEIGHT || role == DWEIGHT) continue;
        rms_tensor *far = view(room, RMS_SHAPE(2, 4096), (int64_t[]){gap, 1}, role * INT64_C(4096));
        OK(rms_tensor_copy(far, t[role], NULL));
        rms_tensor_release(t[role]);
        t[role] = far;
    }
    work.forward = rms_forward_defaults(t[X], t[WEIGHT], t[Y]);
    work.backward = rms_backward_defaults(t[SAVED_X], t[WEIGHT], t[DY], t[DX], t[DWEIGHT]);
    OK(layer_queue(&work, NULL));
    layer_check(&work, 1);
    layer_free(&work);
    rms_tensor_release(room);
    rms_device_release(gpu);
}

static rms_tensor *repeat(const rms_tensor *rows) {
    const rms_shape shape = RMS_SHAPE(COPIES, pattern.rows, pattern.width);
    rms_tensor *repeated = view(rows, shape, (int64_t[]){0, pattern.width, 1}, 0), *dense = NULL;
    OK(rms_tensor_to(repeated, NULL, RMS_DTYPE_NONE, &dense));
    rms_tensor_release(repeated);
    return dense;
}

static void check_copies(const rms_tensor *dense, const rms_tensor *expected) {
    const int64_t copies[] = {0, COPIES / 2, COPIES - 1};
    for (int i = 0; i < 3; i++) {
        rms_tensor *part =
            view(dense, rms_tensor_shape(expected), NULL, copies[i] * rms_tensor_count(expected));
        CHECK(same_bits(part, expected));
        rms_tensor_release(part);
    }
}

TEST(a_dense_tensor_past_2_31_elements) {
    rms_device *gpu = open_gpu(0);
    layer small = layer_new(gpu, pattern, 1);
    OK(layer_queue(&small, NULL));
    layer_check(&small, 1);
    rms_tensor **t = small.tensors, *x = repeat(t[X]);
    const rms_forward_args forward = rms_forward_defaults(x, t[WEIGHT], x);
    OK(rms_forward(&forward));
    check_copies(x, t[Y]);
    rms_tensor_release(x);

    x = repeat(t[SAVED_X]);
    rms_tensor *dy = repeat(t[DY]);
    const rms_backward_args backward = rms_backward_defaults(x, t[WEIGHT], dy, dy, t[DWEIGHT]);
    OK(rms_backward(&backward));
    check_copies(dy, t[DX]);
    rms_tensor_release(x);
    rms_tensor_release(dy);
    layer_free(&small);
    rms_device_release(gpu);
}

/* With eps 0, a row of 2 and -2 becomes 1 and -1, well within what bf16 rounds away. */
TEST(one_row_past_2_31_elements) {
    rms_device *gpu = open_gpu(0);
    static float values[2][3 * 4096];
    rms_tensor *patterns[2];
    for (int which = 0; which < 2; which++) {
        for (int i = 0; i < 3 * 4096; i++)
            values[which][i] = (float)((i % 7 ? 1 : -1) * (2 - which));
        OK(rms_tensor_empty(gpu, RMS_BF16, RMS_SHAPE(3, 4096), &patterns[which]));
        OK(rms_tensor_write(patterns[which], values[which], RMS_F32, INT64_C(3) * 4096, NULL));
    }
    rms_tensor *x = repeat(patterns[0]);
    rms_forward_args args = rms_forward_defaults(x, NULL, x);
    args.normalized_rank = 3;
    args.eps = 0;
    OK(rms_forward(&args));
    check_copies(x, patterns[1]);
    rms_tensor_release(x);
    rms_tensor_release(patterns[0]);
    rms_tensor_release(patterns[1]);
    rms_device_release(gpu);
}
