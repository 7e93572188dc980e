/* Random calls keep the three numeric rules.
 *
 * Each call is first made plainly: packed, out of place and on one thread. rms_check holds that to
 * the error bounds. It must then give the same bits for one row alone and for one sample alone. So
 * must an f32 sum in place of an exact one. So must a call with random layouts, a channel axis,
 * outputs in place, several threads and other floating-point modes, which may touch nothing else.
 *
 * SEED=n replays one case, and CASES=n runs another number of them. */
#include <fenv.h>
#include <omp.h>
#include <rmsnorm/check.h>
#include <stdlib.h>

#include "limited.h"
#include "random_call.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* What the memory between an operand's elements holds. */
#define GAP_VALUE 7.0

static rms_args args_with(const random_call *drawn, rms_tensor *const tensors[RMS_ROLES]) {
    norm_call call = {.direction = drawn->direction, .options = drawn->options};
    EACH_ROLE (r) call.tensors[r] = tensors[r];
    rms_args args = rms_args_defaults();
    rms_call_to_args(&call, &args);
    return args;
}

static rms_status run(const random_call *call, rms_tensor *const tensors[RMS_ROLES]) {
    const rms_args args = args_with(call, tensors);
    return rms_run(&args);
}

static void flush_subnormals_to_zero(void) {
#if defined(__x86_64__)
    enum { FLUSH_TO_ZERO = 1 << 15, DENORMALS_ARE_ZERO = 1 << 6 };
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    __asm__ volatile("mrs x9, fpcr; orr x9, x9, #1 << 24; msr fpcr, x9" : : : "x9");
#endif
}

static rms_status run_on_threads_in_another_mode(const random_call *call,
                                                 rms_tensor *const tensors[RMS_ROLES]) {
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const bool flushes = one_in(2);
    omp_set_num_threads((int)draw(2, 5));
    fesetround(roundings[draw(0, 3)]);
    if (flushes) flush_subnormals_to_zero();
    const rms_status status = run(call, tensors);
    fesetenv(FE_DFL_ENV);
    return status;
}

/* A packed tensor of gap values, with the device and dtype of `like`. */
static rms_tensor *new_gaps(const rms_tensor *like, rms_shape shape) {
    const rms_tensor *gap =
        tensor_of(rms_tensor_device(like), rms_tensor_dtype(like), RMS_SHAPE(1), VALUES(GAP_VALUE));
    return packed_copy(view_of(gap, shape, (int64_t[RMS_MAX_RANK]){0}, 0));
}

/* Which of the call's axes comes at this place, once the last has been moved to the channel axis.
 */
static int32_t axis_at(const random_call *call, int32_t place) {
    const int32_t rank = call->shape.rank;
    const int32_t channels = (call->channel_axis + rank) % rank;
    if (!call->channel_axis || place < channels) return place;
    return place == channels ? rank - 1 : place - 1;
}

/* A view of an operand for the call with the channel axis. A flat one suits that as it is. */
static rms_tensor *with_rows_moved(const random_call *call, rms_tensor *tensor) {
    if (!tensor || !call->channel_axis || rms_tensor_shape(tensor).rank == 1) return tensor;
    const rms_shape own = rms_tensor_shape(tensor);
    rms_shape shape = {.rank = call->shape.rank};
    int64_t strides[RMS_MAX_RANK];
    for (int32_t place = 0; place < shape.rank; place++) {
        const int32_t axis = axis_at(call, place) - (shape.rank - own.rank);
        shape.dims[place] = axis < 0 ? 1 : own.dims[axis];
        strides[place] = axis < 0 ? 0 : rms_tensor_strides(tensor)[axis];
    }
    return view_of(tensor, shape, strides, 0);
}

/* Returns a copy of `packed` with its axes in any order and direction, and with gaps. Often that
 * order is channels-first. `region` gets the memory around it. If `repeats`, one stride is 0, and
 * `packed` is changed to match. */
static rms_tensor *scatter(const random_call *call, rms_tensor *packed, bool repeats,
                           rms_tensor **region) {
    const rms_shape shape = rms_tensor_shape(packed);
    REQUIRE(shape.rank >= 1 && shape.rank <= RMS_MAX_RANK);
    int order[RMS_MAX_RANK] = {0};
    for (int32_t i = 0; i < shape.rank; i++)
        order[i] = shape.rank == call->shape.rank ? axis_at(call, i) : i;
    for (int64_t swaps = draw(-2, 2); swaps > 0; swaps--) {
        const int64_t a = draw(0, shape.rank - 1), b = draw(0, shape.rank - 1);
        const int held = order[a];
        order[a] = order[b];
        order[b] = held;
    }
    int64_t strides[RMS_MAX_RANK], pitch = one_in(8) ? 2 : 1, start = draw(0, 9), offset = start;
    for (int i = shape.rank - 1; i >= 0; i--) {
        const bool reversed = one_in(10);
        strides[order[i]] = reversed ? -pitch : pitch;
        if (reversed) offset += (shape.dims[order[i]] - 1) * pitch;
        pitch = pitch * shape.dims[order[i]] + (pitch > 8 && one_in(4) ? draw(1, 9) : 0);
    }
    *region = new_gaps(packed, RMS_SHAPE(start + pitch + 40));
    rms_tensor *view = view_of(*region, shape, strides, offset);
    OK(rms_tensor_copy(view, packed, NULL));
    if (!repeats) return view;
    strides[draw(0, shape.rank - 1)] = 0;
    view = view_of(*region, shape, strides, offset);
    OK(rms_tensor_copy(packed, view, NULL));
    return view;
}

/* The call's operands in random layouts, each inside a region of its own unless it is in place. */
typedef struct scattered_call {
    rms_tensor *operands[RMS_ROLES];
    rms_tensor *regions[RMS_ROLES];
    rms_tensor *expected_regions[RMS_ROLES]; /* copies of them, which get the expected outputs */
} scattered_call;

static bool is_overwritten(const random_call *call, rms_role input) {
    EACH_OUTPUT (r) {
        if (call->overwrites[r] == input) return true;
    }
    return false;
}

static scattered_call scatter_call(const random_call *call) {
    scattered_call scattered = {0};
    EACH_ROLE (r) {
        if (!call->packed[r] || call->overwrites[r]) continue;
        const bool repeats = !rms_roles[r].is_output && !is_overwritten(call, r) && one_in(6);
        scattered.operands[r] = scatter(call, call->packed[r], repeats, &scattered.regions[r]);
        scattered.expected_regions[r] = packed_copy(scattered.regions[r]);
    }
    EACH_OUTPUT (r) {
        if (call->overwrites[r]) scattered.operands[r] = scattered.operands[call->overwrites[r]];
    }
    return scattered;
}

/* Copies the outputs of the plain run to their places in the expected regions. */
static void expect_plain_outputs(const random_call *call, const scattered_call *scattered) {
    EACH_OUTPUT (r) {
        const rms_tensor *output = scattered->operands[r];
        if (!output) continue;
        const rms_tensor *region =
            scattered->expected_regions[call->overwrites[r] ? call->overwrites[r] : r];
        const int64_t offset =
            rms_tensor_buffer(output).offset / rms_dtype_size(rms_tensor_dtype(output));
        rms_tensor *place =
            view_of(region, rms_tensor_shape(output), rms_tensor_strides(output), offset);
        OK(rms_tensor_copy(place, call->packed[r], NULL));
    }
}

static bool same_bits(const rms_tensor *a, const rms_tensor *b) {
    return identical(values_of(a), values_of(b), rms_tensor_count(a));
}

/* rms_check runs both directions, but only the outputs that this call has are judged. */
static bool is_within_bounds(const random_call *call) {
    rms_device *device = rms_tensor_device(call->packed[RMS_X]);
    const rms_args args = args_with(call, call->packed);
    rms_check_args check = rms_check_defaults(device, device);
    check.call = &args;
    static rms_check_report report;
    OK(rms_check(&check, &report));
    bool is_within = true;
    const rms_check_output *output = report.outputs;
    EACH_OUTPUT (r) {
        if (call->packed[r])
            is_within &= output->between.count > 0 && output->out_of_bounds[0] == 0;
        output++;
    }
    return is_within;
}

/* A copy of an operand at one index of each of the `fixed` axes that it has. */
static rms_tensor *slice_of(const random_call *call, const rms_tensor *packed, rms_role role,
                            axis_set fixed, const int64_t *index) {
    rms_shape shape = full_rank_shape(call, role);
    const int64_t *strides = rms_tensor_strides(view_of(packed, shape, NULL, 0));
    int64_t offset = 0;
    for (int32_t axis = 0; axis < leading_rank(call); axis++) {
        if (!has_axis(fixed & axes_of(call, role), axis)) continue;
        offset += index[axis] * strides[axis];
        shape.dims[axis] = 1;
    }
    return packed_copy(view_of(packed, shape, strides, offset));
}

/* Makes a call on a slice of what the tensors held `before` the plain run. That must give the bits
 * of each output that is not summed over the fixed axes. */
static bool slice_alone_agrees(const random_call *call, rms_tensor *const before[RMS_ROLES],
                               axis_set fixed) {
    int64_t index[RMS_MAX_RANK];
    for (int32_t axis = 0; axis < leading_rank(call); axis++)
        index[axis] = draw(0, call->shape.dims[axis] - 1);
    rms_tensor *alone[RMS_ROLES] = {NULL};
    EACH_ROLE (r) {
        if (before[r]) alone[r] = slice_of(call, before[r], r, fixed, index);
    }
    OK(run(call, alone));
    bool agrees = true;
    EACH_OUTPUT (r) {
        if (alone[r] && !(fixed & ~axes_of(call, r)))
            agrees &= same_bits(alone[r], slice_of(call, call->packed[r], r, fixed, index));
    }
    return agrees;
}

static rms_tensor *converted(const rms_tensor *tensor, rms_device *device, rms_dtype dtype) {
    rms_tensor *copy;
    OK(rms_tensor_to(tensor, device, dtype, &copy));
    return keep(copy);
}

static bool f32_sum_agrees(const random_call *call) {
    random_call wide = *call;
    wide.options.exact_sum = false;
    wide.packed[RMS_Y] = empty_like(call->packed[RMS_Y]);
    wide.packed[RMS_SUM] = empty(rms_tensor_device(call->packed[RMS_X]), RMS_F32, call->shape);
    OK(run(&wide, wide.packed));
    const rms_tensor *sum = call->packed[RMS_SUM];
    return same_bits(wide.packed[RMS_Y], call->packed[RMS_Y]) &&
           same_bits(converted(wide.packed[RMS_SUM], NULL, rms_tensor_dtype(sum)), sum);
}

static bool cpu_agrees(const random_call *call, rms_tensor *const before[RMS_ROLES]) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *on_cpu[RMS_ROLES] = {NULL};
    EACH_ROLE (r) {
        if (before[r]) on_cpu[r] = converted(before[r], cpu, RMS_DTYPE_NONE);
    }
    OK(run(call, on_cpu));
    bool agrees = true;
    EACH_OUTPUT (r) {
        if (on_cpu[r]) agrees &= same_bits(on_cpu[r], call->packed[r]);
    }
    return agrees;
}

/* Only cpu is held to the bounds. The mock devices are here for their kinds of memory, and the
 * limited ones for what the core makes up for. */
typedef enum device_kind { CPU, LIMITED, MOCK } device_kind;

static void check_plain_run(const random_call *call, device_kind kind, int seed) {
    rms_tensor *before[RMS_ROLES] = {NULL};
    EACH_ROLE (r) {
        rms_tensor *tensor = call->packed[r];
        before[r] = tensor && rms_roles[r].is_output ? packed_copy(tensor) : tensor;
    }
    omp_set_num_threads(1);
    OK(run(call, call->packed));
    if (kind == CPU) CHECK_THAT(is_within_bounds(call), "seed %d is out of bounds", seed);
    if (kind == LIMITED) CHECK_THAT(cpu_agrees(call, before), "seed %d: cpu differs", seed);
    CHECK_THAT(slice_alone_agrees(call, before, axes_of(call, RMS_X)),
               "seed %d: a row alone differs", seed);
    EACH_ROLE (r) {
        if (call->packed[r] && is_broadcast(r) && !is_reduced(r) && axes_of(call, r))
            CHECK_THAT(slice_alone_agrees(call, before, axes_of(call, r)),
                       "seed %d: a sample of the %s alone differs", seed, role_name(r));
    }
    if (call->options.exact_sum)
        CHECK_THAT(f32_sum_agrees(call), "seed %d: an f32 sum differs", seed);
}

static void check_scattered_run(const random_call *call, const scattered_call *scattered,
                                device_kind kind, int seed) {
    random_call moved = *call;
    EACH_ROLE (r) moved.packed[r] = with_rows_moved(call, scattered->operands[r]);
    if (call->channel_axis) {
        moved.options.channel_axis = call->channel_axis;
        moved.options.normalized_rank = 0;
    }
    OK(kind == CPU ? run_on_threads_in_another_mode(&moved, moved.packed)
                   : run(&moved, moved.packed));
    expect_plain_outputs(call, scattered);
    EACH_ROLE (r) {
        if (!scattered->regions[r]) continue;
        CHECK_THAT(same_bits(scattered->regions[r], scattered->expected_regions[r]),
                   "seed %d: the memory of %s differs", seed, role_name(r));
    }
}

static void try_case(int seed) {
    seed_draws((uint64_t)seed);
    mock.features |= RMS_FEATURE_GATE | RMS_FEATURE_BIAS | RMS_FEATURE_L2 | RMS_FEATURE_FACTOR |
                     RMS_FEATURE_ACTIVATION;
    const device_kind kind = one_in(3) ? (one_in(2) ? LIMITED : MOCK) : CPU;
    const int lacks = kind == LIMITED ? (int)draw(0, LACKS_ALL) : 0;
    rms_device *device = kind == CPU       ? device_named("cpu")
                         : kind == LIMITED ? limited_cpu(lacks)
                                           : device_named(one_in(2) ? "mock" : "flat");
    const random_call call = draw_call(device, kind != MOCK && !(lacks & LACKS_PIECES));
    const scattered_call scattered = scatter_call(&call);
    check_plain_run(&call, kind, seed);
    check_scattered_run(&call, &scattered, kind, seed);
    release_all();
}

static int number_from(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

TEST(random_calls_keep_the_three_rules) {
    const int first = number_from("SEED", 0);
    const int count = number_from("CASES", getenv("SEED") ? 1 : 2000);
    for (int seed = first; seed < first + count; seed++) try_case(seed);
    printf("(%d cases) ", count);
}
