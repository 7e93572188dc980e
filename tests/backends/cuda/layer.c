#include "layer.h"

#include <inttypes.h>
#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>
#include <stdlib.h>

rms_device *open_gpu(int index) {
    char name[32];
    (void)snprintf(name, sizeof name, "%s:%d", BACKEND_NAME, index);
    rms_device *device = NULL;
    OK(rms_device_open(name, &device));
    return device;
}

rms_device *open_cpu(void) {
    rms_device *device = NULL;
    OK(rms_device_open("cpu", &device));
    return device;
}

cudaStream_t new_stream(unsigned flags) {
    cudaStream_t stream = NULL;
    CUDA(cudaSetDevice(0));
    CUDA(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void *values_of(const rms_tensor *tensor) {
    const int64_t count = rms_tensor_count(tensor);
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    void *values = malloc((size_t)(count * rms_dtype_size(dtype)));
    REQUIRE(values);
    OK(rms_tensor_read(tensor, values, dtype, count, NULL));
    return values;
}

/* Rows take the first `period` factors in turn. Values are uniform, since drawing normal ones for
 * shapes that fill a GPU takes minutes. */
static void fill(rms_tensor *tensor, int64_t width, int period, uint64_t state) {
    static const float factors[] = {0x1p70F, 1, 0x1p-70F, 0, 1, 0x1p-120F, 1};
    const int64_t count = rms_tensor_count(tensor);
    float *values = malloc((size_t)count * sizeof *values);
    REQUIRE(values);
    for (int64_t row = 0; row < count / width; row++) {
        const float factor = period ? factors[row % period] : 1;
        for (int64_t i = row * width; i < (row + 1) * width; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            values[i] = (float)(int32_t)(state >> 32) * 0x1p-30F * factor;
        }
    }
    OK(rms_tensor_write(tensor, values, RMS_F32, count, NULL));
    free(values);
}

static void misalign(rms_tensor **tensor) {
    rms_tensor *room = NULL, *moved = NULL;
    OK(rms_tensor_empty(rms_tensor_device(*tensor), rms_tensor_dtype(*tensor),
                        RMS_SHAPE(rms_tensor_count(*tensor) + 1), &room));
    OK(rms_tensor_view(room, rms_tensor_shape(*tensor), NULL, 1, &moved));
    OK(rms_tensor_copy(moved, *tensor, NULL));
    rms_tensor_release(room);
    rms_tensor_release(*tensor);
    *tensor = moved;
}

static int64_t groups_of(problem shape) { return shape.options & FIVE_GROUPS ? 5 : 1; }

static rms_tensor *make_tensor(rms_device *device, problem shape, int role, uint64_t seed) {
    const bool one_row = role == WEIGHT || role == DWEIGHT;
    const bool stream = role == ADDEND || role == SUM || role == SAVED_X || role == DSUM;
    const bool f32 = (role == DWEIGHT && !(shape.options & ROUNDED_DWEIGHT)) ||
                     (role == WEIGHT && shape.options & MODEL) ||
                     (stream && shape.options & F32_STREAM);
    const bool of_gate = role == GATE || role == SAVED_GATE || role == DGATE;
    const int64_t width = shape.width * groups_of(shape);
    const rms_shape dims = one_row ? RMS_SHAPE(width) : RMS_SHAPE(shape.rows, width);
    const rms_dtype dtype = f32 ? RMS_F32 : shape.dtype;
    rms_tensor *tensor = NULL;
    if (!(shape.options & RESIDUAL) && (role == ADDEND || role == DSUM || role == SUM)) return NULL;
    if (of_gate && !(shape.options & (GATE_AFTER | GATE_BEFORE))) return NULL;
    if (role >= Y) {
        OK(rms_tensor_zeros(device, dtype, dims, &tensor));
        return tensor;
    }
    /* x and dy go round the factors at different speeds, and so meet in many ways. */
    const int period = shape.options & EXTREME && !one_row && !of_gate ? 7 - (role == DY) : 0;
    OK(rms_tensor_empty(device, dtype, dims, &tensor));
    fill(tensor, shape.width, period, seed * TENSORS + (uint64_t)role);
    if (shape.options & MISALIGNED && (role == X || role == SAVED_X)) misalign(&tensor);
    return tensor;
}

layer layer_new(rms_device *device, problem shape, uint64_t seed) {
    layer work = {.shape = shape};
    rms_tensor **t = work.tensors;
    for (int role = 0; role < TENSORS; role++) t[role] = make_tensor(device, shape, role, seed);
    OK(rms_device_synchronize(device, NULL));

    work.forward = rms_forward_defaults(t[X], t[WEIGHT], t[Y]);
    work.forward.residual = t[ADDEND];
    work.forward.sum = t[SUM];
    work.backward = rms_backward_defaults(t[SAVED_X], t[WEIGHT], t[DY], t[DX], t[DWEIGHT]);
    work.backward.dsum = t[DSUM];
    work.forward.gate = t[GATE];
    work.backward.gate = t[SAVED_GATE];
    work.backward.dgate = t[DGATE];
    work.forward.groups = work.backward.groups = groups_of(shape);
    if (shape.options & GATE_BEFORE)
        work.forward.gate_order = work.backward.gate_order = RMS_GATE_BEFORE;
    if (shape.options & SIGMOID)
        work.forward.gate_activation = work.backward.gate_activation = RMS_SIGMOID;
    if (shape.options & IN_PLACE) {
        work.forward.y = t[X];
        work.forward.sum = t[ADDEND] && t[GATE] ? t[GATE] : t[ADDEND];
        work.backward.dgate = t[SAVED_GATE];
        work.backward.dx = t[DY];
    }
    if (shape.options & MODEL) {
        work.forward.weight_offset = work.backward.weight_offset = 1;
        work.forward.early_rounding = RMS_BF16;
    }
    if (shape.options & EXTREME) work.forward.eps = work.backward.eps = 0x1p-200;
    if (shape.options & NO_DWEIGHT) work.backward.dweight = NULL;
    if (shape.options & NO_DX) work.backward.dsum = work.backward.dx = NULL;
    return work;
}

rms_status layer_queue(layer *work, void *stream) {
    work->forward.stream = work->backward.stream = stream;
    const rms_status status = rms_forward(&work->forward);
    return status != RMS_OK ? status : rms_backward(&work->backward);
}

bool same_bits(const rms_tensor *a, const rms_tensor *b) {
    const int64_t count = rms_tensor_count(a);
    const rms_dtype dtype = rms_tensor_dtype(a);
    REQUIRE(count > 0 && count == rms_tensor_count(b) && dtype == rms_tensor_dtype(b));
    void *left = values_of(a), *right = values_of(b);
    int64_t i = memcmp(left, right, (size_t)(count * rms_dtype_size(dtype))) == 0 ? count : 0;
    for (; i < count; i++) {
        const double one = rms_load(left, dtype, i), other = rms_load(right, dtype, i);
        if (isnan(one) ? isnan(other) : one == other && !signbit(one) == !signbit(other)) continue;
        printf("\nelement %" PRId64 ": %a and %a\n", i, one, other);
        break;
    }
    free(left);
    free(right);
    return i == count;
}

void layer_check(const layer *work, uint64_t seed) {
    static const char *const names[TENSORS] = {
        "x", "residual", "weight", "backward's x", "dy",   "dsum", "gate", "backward's gate",
        "y", "sum",      "dx",     "dweight",      "dgate"};
    const problem shape = work->shape;
    rms_device *cpu = open_cpu();
    layer expected = layer_new(cpu, shape, seed);
    OK(layer_queue(&expected, NULL));
    for (int role = 0; role < TENSORS; role++) {
        if (!work->tensors[role]) continue;
        CHECK_THAT(same_bits(work->tensors[role], expected.tensors[role]),
                   "%s differs on %s: %" PRId64 "x%" PRId64 " %s, options %#x", names[role],
                   rms_device_name(rms_tensor_device(work->tensors[X])), shape.rows, shape.width,
                   rms_dtype_name(shape.dtype), shape.options);
    }
    layer_free(&expected);
    rms_device_release(cpu);
}

void layer_free(layer *work) {
    for (int role = 0; role < TENSORS; role++) rms_tensor_release(work->tensors[role]);
}
