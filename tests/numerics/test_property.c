/* Random calls keep the three numeric rules.
 *
 * Each call is first made plainly: packed, out of place and on one thread. rms_check holds that to
 * the error bounds. It must then give the same bits for one row alone, and with random layouts,
 * outputs in place, several threads and other floating-point modes, while touching nothing else.
 *
 * SEED=n replays one case, and CASES=n runs another number of them. */
#include <fenv.h>
#include <omp.h>
#include <rmsnorm/check.h>
#include <stdlib.h>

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

/* Returns a copy of `packed` with its axes in any order and direction, and with gaps. `region` gets
 * the memory around it. If `repeats`, one stride is 0, and `packed` is changed to match. */
static rms_tensor *scatter(rms_tensor *packed, bool repeats, rms_tensor **region) {
    const rms_shape shape = rms_tensor_shape(packed);
    int order[RMS_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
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
        scattered.operands[r] = scatter(call->packed[r], repeats, &scattered.regions[r]);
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

/* With a gate before the norm, x * a and the norm's dx pass through f32. Extreme rows take those
 * out of f32's range, which rule 2 does not cover. */
static bool has_bounds(const random_call *call) {
    return !(call->has_extreme_rows && call->options.gate_order == RMS_GATE_BEFORE);
}

/* rms_check runs both directions, but only the outputs that this call has are judged. */
static bool is_within_bounds(const random_call *call, rms_device *device) {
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

static bool one_row_alone_agrees(const random_call *call) {
    const int64_t rows = rms_tensor_count(call->packed[RMS_X]) / call->width;
    const int64_t start = draw(0, rows - 1) * call->width;
    rms_tensor *alone[RMS_ROLES] = {NULL};
    EACH_ROLE (r) {
        const rms_tensor *whole = call->packed[r];
        if (!whole) continue;
        if (is_broadcast(r)) {
            alone[r] = packed_copy(whole);
        } else if (rms_roles[r].is_output) {
            alone[r] = new_gaps(whole, call->row_shape);
        } else {
            alone[r] = packed_copy(view_of(whole, call->row_shape, NULL, start));
        }
    }
    OK(run(call, alone));
    bool agrees = true;
    EACH_OUTPUT (r) {
        if (alone[r] && !is_reduced(r))
            agrees &= same_bits(alone[r], view_of(call->packed[r], call->row_shape, NULL, start));
    }
    return agrees;
}

/* Only cpu is held to the bounds and to other modes. The mock devices are here for their kinds of
 * memory, and because the core must serve their groups. */
static void try_case(int seed) {
    seed_draws((uint64_t)seed);
    mock.features |= RMS_FEATURE_GATE;
    const bool on_cpu = !one_in(5);
    rms_device *device = device_named(on_cpu ? "cpu" : one_in(2) ? "mock" : "flat");
    const random_call call = draw_call(device);
    const scattered_call scattered = scatter_call(&call);

    omp_set_num_threads(1);
    OK(run(&call, call.packed));
    if (on_cpu && has_bounds(&call))
        CHECK_THAT(is_within_bounds(&call, device), "seed %d is out of bounds", seed);
    CHECK_THAT(one_row_alone_agrees(&call), "seed %d: a row alone differs", seed);

    OK(on_cpu ? run_on_threads_in_another_mode(&call, scattered.operands)
              : run(&call, scattered.operands));
    expect_plain_outputs(&call, &scattered);
    EACH_ROLE (r) {
        if (!scattered.regions[r]) continue;
        CHECK_THAT(same_bits(scattered.regions[r], scattered.expected_regions[r]),
                   "seed %d: the memory of %s differs", seed, role_name(r));
    }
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
