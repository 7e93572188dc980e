#include "workload.h"

#include <inttypes.h>
#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* --- Devices --- */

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

/* --- Making a workload --- */

uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

static bool has_flag(problem wanted, unsigned flag) { return (wanted.flags & flag) != 0; }
static int64_t group_count(problem wanted) { return has_flag(wanted, FIVE_GROUPS) ? 5 : 1; }
static bool is_of_bias(tensor_id id) { return id == BIAS || id == DBIAS; }
static bool is_broadcast(tensor_id id) { return id == WEIGHT || id == DWEIGHT || is_of_bias(id); }
static bool is_of_gate(tensor_id id) { return id == GATE || id == BACKWARD_GATE || id == DGATE; }
static bool is_of_residual(tensor_id id) { return id == RESIDUAL || id == SUM || id == DSUM; }

static bool has_tensor(problem wanted, tensor_id id) {
    if (is_of_residual(id)) return has_flag(wanted, WITH_RESIDUAL);
    if (is_of_bias(id)) return has_flag(wanted, WITH_BIAS);
    if (is_of_gate(id)) return has_flag(wanted, GATE_AFTER | GATE_BEFORE);
    return true;
}

static rms_dtype dtype_of(problem wanted, tensor_id id) {
    bool is_f32 = false;
    if (id == WEIGHT) is_f32 = has_flag(wanted, MODEL_OPTIONS);
    if (id == DWEIGHT || id == DBIAS) is_f32 = !has_flag(wanted, ROUNDED_DWEIGHT);
    if (is_of_residual(id) || id == BACKWARD_X) is_f32 = has_flag(wanted, F32_RESIDUAL);
    return is_f32 ? RMS_F32 : wanted.dtype;
}

/* What multiplies a row of an input, or with groups one group of a row. dy goes round a shorter
 * cycle than x, so that their factors meet in many ways. */
static float row_factor(problem wanted, tensor_id id, int64_t row) {
    static const float factors[] = {0x1p70F, 1, 0x1p-70F, 0, 1, 0x1p-120F, 1};
    if (!has_flag(wanted, EXTREME_ROWS) || is_broadcast(id) || is_of_gate(id)) return 1;
    const int64_t cycle = id == DY ? COUNT_OF(factors) - 1 : COUNT_OF(factors);
    return factors[row % cycle];
}

/* The values are uniform from -2 to 2. Drawing normal ones takes minutes for the largest shapes. */
static void fill_input(rms_tensor *tensor, problem wanted, tensor_id id, uint64_t seed) {
    const int64_t count = rms_tensor_count(tensor);
    uint64_t state = seed * TENSOR_COUNT + id;
    float *values = malloc((size_t)count * sizeof *values);
    REQUIRE(values);
    for (int64_t row = 0; row < count / wanted.width; row++) {
        const float factor = row_factor(wanted, id, row);
        for (int64_t i = row * wanted.width; i < (row + 1) * wanted.width; i++)
            values[i] = (float)(int32_t)next_random(&state) * 0x1p-30F * factor;
    }
    OK(rms_tensor_write(tensor, values, RMS_F32, count, NULL));
    free(values);
}

/* x is [rows, width], or [3, rows, width] with samples. */
static rms_shape shape_of(problem wanted, tensor_id id) {
    const int64_t width = wanted.width * group_count(wanted);
    const bool has_every_row = !is_broadcast(id) || has_flag(wanted, PER_TOKEN);
    if (has_flag(wanted, THREE_SAMPLES))
        return RMS_SHAPE(3, has_every_row ? wanted.rows : 1, width);
    return has_every_row ? RMS_SHAPE(wanted.rows, width) : RMS_SHAPE(width);
}

/* A channels-first tensor has the same shape, and its last two axes lie the other way round. */
static const int64_t *strides_of(problem wanted, tensor_id id, int64_t strides[3]) {
    const bool is_row_major = is_broadcast(id) || (id == DY && has_flag(wanted, ROW_MAJOR_DY));
    if (is_row_major || !has_flag(wanted, CHANNELS_FIRST)) return NULL;
    strides[0] = wanted.rows * wanted.width * group_count(wanted);
    strides[1] = 1;
    strides[2] = wanted.rows;
    return has_flag(wanted, THREE_SAMPLES) ? strides : strides + 1;
}

static rms_tensor *make_tensor(rms_device *device, problem wanted, tensor_id id, uint64_t seed) {
    const rms_shape shape = shape_of(wanted, id);
    const int64_t offset = has_flag(wanted, MISALIGNED_X) && (id == X || id == BACKWARD_X);
    int64_t count = 1, strides[3];
    for (int axis = 0; axis < shape.rank; axis++) count *= shape.dims[axis];
    rms_tensor *memory = NULL, *tensor = NULL;
    OK((id >= FIRST_OUTPUT ? rms_tensor_zeros : rms_tensor_empty)(
        device, dtype_of(wanted, id), RMS_SHAPE(offset + count), &memory));
    OK(rms_tensor_view(memory, shape, strides_of(wanted, id, strides), offset, &tensor));
    rms_tensor_release(memory);
    if (id < FIRST_OUTPUT) fill_input(tensor, wanted, id, seed);
    return tensor;
}

static void set_operands(workload *work) {
    rms_tensor **tensors = work->tensors;
    rms_forward_args *forward = &work->forward;
    rms_backward_args *backward = &work->backward;
    *forward = rms_forward_defaults(tensors[X], tensors[WEIGHT], tensors[Y]);
    forward->residual = tensors[RESIDUAL];
    forward->sum = tensors[SUM];
    forward->gate = tensors[GATE];
    *backward = rms_backward_defaults(tensors[BACKWARD_X], tensors[WEIGHT], tensors[DY],
                                      tensors[DX], tensors[DWEIGHT]);
    backward->dsum = tensors[DSUM];
    backward->gate = tensors[BACKWARD_GATE];
    backward->dgate = tensors[DGATE];
    forward->bias = backward->bias = tensors[BIAS];
    backward->dbias = tensors[DBIAS];

    if (has_flag(work->problem, IN_PLACE)) {
        forward->y = tensors[X];
        if (tensors[RESIDUAL]) forward->sum = tensors[GATE] ? tensors[GATE] : tensors[RESIDUAL];
        backward->dx = tensors[DY];
        backward->dgate = tensors[BACKWARD_GATE];
    }
    if (has_flag(work->problem, NO_DWEIGHT)) backward->dweight = NULL;
    if (has_flag(work->problem, NO_DX)) backward->dsum = backward->dx = NULL;
}

static void set_options(workload *work) {
    const problem wanted = work->problem;
    rms_forward_args *forward = &work->forward;
    rms_backward_args *backward = &work->backward;
    forward->normalized_rank = backward->normalized_rank = 1;
    forward->groups = backward->groups = group_count(wanted);
    if (has_flag(wanted, GATE_BEFORE)) forward->gate_order = backward->gate_order = RMS_GATE_BEFORE;
    if (has_flag(wanted, SIGMOID))
        forward->gate_activation = backward->gate_activation = RMS_GATE_SIGMOID;
    if (has_flag(wanted, MODEL_OPTIONS)) {
        forward->weight_offset = backward->weight_offset = 1;
        forward->early_rounding = RMS_BF16;
    }
    if (has_flag(wanted, WITH_SILU))
        forward->activation = backward->activation = RMS_ACTIVATION_SILU;
    if (has_flag(wanted, WITH_FACTOR))
        forward->factor = backward->factor = sqrt((double)wanted.width);
    forward->exact_sum = has_flag(wanted, EXACT_SUM);
    if (has_flag(wanted, CLAMPED_L2)) {
        forward->statistic = backward->statistic = RMS_STATISTIC_L2_CLAMPED;
        /* The inputs have a mean square of 4/3. */
        forward->eps = backward->eps = sqrt(4.0 / 3 * (double)wanted.width);
    }
    /* The usual eps would keep tiny rows from being rescued. */
    if (has_flag(wanted, EXTREME_ROWS)) forward->eps = backward->eps = 0x1p-200;
}

workload workload_new(rms_device *device, problem wanted, uint64_t seed) {
    workload work = {.problem = wanted};
    for (tensor_id id = X; id < TENSOR_COUNT; id++) {
        if (has_tensor(wanted, id)) work.tensors[id] = make_tensor(device, wanted, id, seed);
    }
    OK(rms_device_synchronize(device, NULL)); /* the test may go on in another stream */
    set_operands(&work);
    set_options(&work);
    return work;
}

void workload_free(workload *work) {
    for (tensor_id id = X; id < TENSOR_COUNT; id++) rms_tensor_release(work->tensors[id]);
}

/* --- Running and checking it --- */

rms_status workload_queue(workload *work, void *stream) {
    work->forward.stream = work->backward.stream = stream;
    const rms_status status = rms_forward(&work->forward);
    return status != RMS_OK ? status : rms_backward(&work->backward);
}

static void *download(const rms_tensor *tensor) {
    const int64_t count = rms_tensor_count(tensor);
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    void *values = malloc((size_t)(count * rms_dtype_size(dtype)));
    REQUIRE(values);
    OK(rms_tensor_read(tensor, values, dtype, count, NULL));
    return values;
}

static bool same_value(double a, double b) {
    if (isnan(a) || isnan(b)) return isnan(a) && isnan(b);
    return a == b && !signbit(a) == !signbit(b);
}

/* Prints the first element that differs. */
static bool same_values(const void *a, const void *b, rms_dtype dtype, int64_t count) {
    if (memcmp(a, b, (size_t)(count * rms_dtype_size(dtype))) == 0) return true;
    for (int64_t i = 0; i < count; i++) {
        const double in_a = rms_load(a, dtype, i), in_b = rms_load(b, dtype, i);
        if (same_value(in_a, in_b)) continue;
        printf("\nelement %" PRId64 ": %a and %a\n", i, in_a, in_b);
        return false;
    }
    return true;
}

bool same_bits(const rms_tensor *a, const rms_tensor *b) {
    const int64_t count = rms_tensor_count(a);
    const rms_dtype dtype = rms_tensor_dtype(a);
    REQUIRE(count > 0 && count == rms_tensor_count(b) && dtype == rms_tensor_dtype(b));
    void *a_values = download(a), *b_values = download(b);
    const bool are_same = same_values(a_values, b_values, dtype, count);
    free(a_values);
    free(b_values);
    return are_same;
}

void workload_check(const workload *work, uint64_t seed) {
    static const char *const names[TENSOR_COUNT] = {
        [X] = "x",           [RESIDUAL] = "residual",
        [WEIGHT] = "weight", [BACKWARD_X] = "backward's x",
        [DY] = "dy",         [DSUM] = "dsum",
        [GATE] = "gate",     [BACKWARD_GATE] = "backward's gate",
        [Y] = "y",           [SUM] = "sum",
        [DX] = "dx",         [DWEIGHT] = "dweight",
        [DGATE] = "dgate",   [BIAS] = "bias",
        [DBIAS] = "dbias"};
    const problem checked = work->problem;
    rms_device *cpu = open_cpu();
    workload expected = workload_new(cpu, checked, seed);
    OK(workload_queue(&expected, NULL));
    for (tensor_id id = X; id < TENSOR_COUNT; id++) {
        if (!work->tensors[id]) continue;
        CHECK_THAT(same_bits(work->tensors[id], expected.tensors[id]),
                   "%s differs on %s: %" PRId64 "x%" PRId64 " %s, flags %#x", names[id],
                   rms_device_name(rms_tensor_device(work->tensors[X])), checked.rows,
                   checked.width, rms_dtype_name(checked.dtype), checked.flags);
    }
    workload_free(&expected);
    rms_device_release(cpu);
}

void check_problem(rms_device *device, problem wanted) {
    workload work = workload_new(device, wanted, 1);
    OK(workload_queue(&work, NULL));
    workload_check(&work, 1);
    workload_free(&work);
}

void check_problem_on_gpu(int index, problem wanted) {
    rms_device *gpu = open_gpu(index);
    check_problem(gpu, wanted);
    rms_device_release(gpu);
}
