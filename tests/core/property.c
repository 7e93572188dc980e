/* Random calls hold the three numeric rules.
 *
 * Each is first made plainly: packed, out of place, on one thread, and held to the error bounds.
 * It must then give the same bits with random layouts, pairings, threads and floating-point modes,
 * touching nothing else, and for one row alone. SEED=n replays one case, and CASES=n runs more. */
#include <fenv.h>
#include <omp.h>
#include <stdlib.h>

#include "bounds.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define GAP 7.0

/* ADDEND is the residual or dsum, and OUT is y or dx. */
typedef enum role { X, ADDEND, DY, WEIGHT, OUT, SUM, DWEIGHT, ROLES } role;

typedef struct problem {
    rms_shape shape, row;
    int64_t width;
    double eps, weight_offset;
    rms_dtype early_rounding;
    bool accumulate;
    role over[ROLES]; /* the input whose memory each output takes, or itself */
    rms_tensor *plain[ROLES];
} problem;

static bool one_in(int64_t n) { return draw(1, n) == 1; }
static bool is_one_row(role r) { return r == WEIGHT || r == DWEIGHT; }

static void draw_shape(problem *p) {
    const int32_t outer = (int32_t)draw(0, 5);
    const bool large = one_in(25);
    p->row.rank = (int32_t)draw(1, 3);
    p->shape.rank = outer + p->row.rank;
    p->width = 1;
    int64_t count = 1;
    for (int32_t axis = 0; axis < p->shape.rank; axis++) {
        int64_t size = draw(1, 3);
        if (axis == p->shape.rank - 1)
            size = draw(1, 1 + (large ? 90000 : 1 << draw(4, 11)) / count);
        if (axis == outer - 1 && one_in(3)) size = draw(1, 40);
        count *= p->shape.dims[axis] = size;
        if (axis >= outer) p->width *= p->row.dims[axis - outer] = size;
    }
}

/* Rows of any magnitude up to 2^top, some of them zero, sparse, uneven or not finite. */
static void make_extreme(double *row, int64_t width, int bottom, int top, bool finite) {
    const int exponent = (int)draw(bottom, top), kind = (int)draw(0, 9);
    for (int64_t i = 0; i < width; i++) {
        row[i] = ldexp(row[i] / 8, exponent - (kind == 0 ? (int)draw(0, 60) : 0));
        if (kind == 1 || (kind == 2 && !one_in(8))) row[i] = copysign(0, row[i]);
    }
    if (kind == 3 && !finite) row[draw(0, width - 1)] = one_in(2) ? NAN : -INFINITY;
}

static rms_tensor *draw_tensor(const problem *p, rms_device *device, role r, rms_dtype dtype,
                               bool extreme) {
    const rms_shape shape = !is_one_row(r) ? p->shape : one_in(3) ? RMS_SHAPE(p->width) : p->row;
    const rms_tensor *normal = randn(device, RMS_F64, shape, (uint64_t)draw(0, 1 << 30));
    double *values = values_of(normal);
    /* dy stays low enough that neither dy·weight nor dweight's sum overflows f32. */
    const int bottom = dtype == RMS_F16 ? -24 : -149, top = dtype == RMS_F16 ? 16
                                                            : r == DY        ? 110
                                                                             : 128;
    for (int64_t at = 0; extreme && r < WEIGHT && at < rms_tensor_count(normal); at += p->width) {
        if (one_in(2)) make_extreme(values + at, p->width, bottom, top, r != X);
    }
    return tensor_of(device, dtype, shape, values);
}

static void draw_pairings(problem *p) {
    for (role r = X; r < ROLES; r++) {
        const role input = (role)draw(X, DY);
        const bool fits = (r == OUT || r == SUM) && p->plain[r] && p->plain[input] &&
                          rms_tensor_dtype(p->plain[r]) == rms_tensor_dtype(p->plain[input]);
        p->over[r] = fits && (r == OUT || p->over[OUT] != input) ? input : r;
    }
}

static problem draw_problem(rms_device *device) {
    static const double epsilons[] = {1e-6, 1e-5, 0, 1e-40, 2, 1e70};
    problem p = {.eps = epsilons[draw(0, 5)], .accumulate = one_in(2)};
    draw_shape(&p);
    bool has[ROLES] = {[X] = true};
    has[DY] = one_in(2);
    has[WEIGHT] = !one_in(4);
    has[DWEIGHT] = has[DY] && has[WEIGHT] && !one_in(4);
    has[OUT] = !has[DWEIGHT] || !one_in(4);
    has[ADDEND] = has[OUT] && one_in(3);
    has[SUM] = has[ADDEND] && !has[DY];
    if (has[WEIGHT] && one_in(3)) p.weight_offset = one_in(2) ? 1 : -0.375;
    if (one_in(3)) p.early_rounding = dtypes[draw(1, 2)];

    const rms_dtype usual = dtypes[draw(0, 2)];
    const bool mixed = one_in(3), extreme = one_in(2);
    for (role r = X; r < ROLES; r++) {
        const rms_dtype dtype = mixed || r == DWEIGHT ? dtypes[draw(0, 2)] : usual;
        if (has[r]) p.plain[r] = draw_tensor(&p, device, r, dtype, extreme);
    }
    draw_pairings(&p);
    return p;
}

static rms_forward_args forward_args(const problem *p, rms_tensor *const with[ROLES]) {
    rms_forward_args args = rms_forward_defaults(with[X], with[WEIGHT], with[OUT]);
    args.normalized_rank = p->row.rank;
    args.residual = with[ADDEND];
    args.sum = with[SUM];
    args.eps = p->eps;
    args.weight_offset = p->weight_offset;
    args.early_rounding = p->early_rounding;
    return args;
}

static rms_backward_args backward_args(const problem *p, rms_tensor *const with[ROLES]) {
    rms_backward_args args =
        rms_backward_defaults(with[X], with[WEIGHT], with[DY], with[OUT], with[DWEIGHT]);
    args.normalized_rank = p->row.rank;
    args.dsum = with[ADDEND];
    args.eps = p->eps;
    args.weight_offset = p->weight_offset;
    args.accumulate = p->accumulate;
    return args;
}

static rms_status run(const problem *p, rms_tensor *const with[ROLES]) {
    const rms_forward_args ahead = forward_args(p, with);
    const rms_backward_args back = backward_args(p, with);
    return with[DY] ? rms_backward(&back) : rms_forward(&ahead);
}

static rms_status run_in_hostile_modes(const problem *p, rms_tensor *const with[ROLES]) {
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    const bool flushes = one_in(2);
    omp_set_num_threads((int)draw(2, 5));
    fesetround(roundings[draw(0, 3)]);
#if defined(__x86_64__)
    if (flushes) _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    if (flushes) __asm__ volatile("mrs x9, fpcr; orr x9, x9, #1 << 24; msr fpcr, x9" : : : "x9");
#endif
    const rms_status status = run(p, with);
    fesetenv(FE_DFL_ENV);
    return status;
}

static rms_tensor *filled_like(const rms_tensor *model, rms_shape shape) {
    const rms_tensor *gap =
        tensor_of(rms_tensor_device(model), rms_tensor_dtype(model), RMS_SHAPE(1), VALUES(GAP));
    return packed_copy(view_of(gap, shape, (int64_t[RMS_MAX_RANK]){0}, 0));
}

/* A copy of `plain` with its axes in any order and direction, and gaps. One that `repeats` may have
 * zero strides, and then `plain` changes to match. */
static rms_tensor *scatter(rms_tensor *plain, bool repeats, rms_tensor **base) {
    const rms_shape shape = rms_tensor_shape(plain);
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
    *base = filled_like(plain, RMS_SHAPE(start + pitch + 40));
    rms_tensor *view = view_of(*base, shape, strides, offset);
    OK(rms_tensor_copy(view, plain, NULL));
    if (!repeats) return view;
    strides[draw(0, shape.rank - 1)] = 0;
    view = view_of(*base, shape, strides, offset);
    OK(rms_tensor_copy(plain, view, NULL));
    return view;
}

static bool same_bits(const rms_tensor *a, const rms_tensor *b) {
    return identical(values_of(a), values_of(b), rms_tensor_count(a));
}

static bool is_overwritten(const problem *p, role r) {
    return p->over[OUT] == r || p->over[SUM] == r;
}

static bool is_within_bounds(const problem *p, const double *old_dweight) {
    const rms_forward_args ahead = forward_args(p, p->plain);
    const rms_backward_args back = backward_args(p, p->plain);
    return (p->plain[DY] ? backward_violations(&back, p->width, old_dweight)
                         : forward_violations(&ahead, p->width)) == 0;
}

static bool one_row_alone_agrees(const problem *p) {
    const int64_t start = draw(0, rms_tensor_count(p->plain[X]) / p->width - 1) * p->width;
    rms_tensor *row[ROLES] = {[WEIGHT] = p->plain[WEIGHT]};
    for (role r = X; r < ROLES; r++) {
        if (!p->plain[r] || is_one_row(r)) continue;
        row[r] = r < OUT ? packed_copy(view_of(p->plain[r], p->row, NULL, start))
                         : filled_like(p->plain[r], p->row);
    }
    OK(run(p, row));
    return same_bits(row[OUT], view_of(p->plain[OUT], p->row, NULL, start));
}

/* Only cpu is held to the bounds and to hostile modes; the others are there for their memory. */
static void try_case(int seed) {
    seed_draws((uint64_t)seed);
    const bool on_cpu = !one_in(5);
    const problem p = draw_problem(device_named(backends[on_cpu ? 0 : draw(1, 2)]));
    rms_tensor *placed[ROLES] = {NULL}, *bases[ROLES] = {NULL}, *expected[ROLES] = {NULL};
    for (role r = X; r < ROLES; r++) {
        if (!p.plain[r]) continue;
        const bool repeats = r < OUT && !is_overwritten(&p, r) && one_in(6);
        placed[r] = p.over[r] == r ? scatter(p.plain[r], repeats, &bases[r]) : placed[p.over[r]];
        if (bases[r]) expected[r] = packed_copy(bases[r]);
    }

    const double *old_dweight = p.plain[DWEIGHT] ? values_of(p.plain[DWEIGHT]) : NULL;
    omp_set_num_threads(1);
    OK(run(&p, p.plain));
    if (on_cpu) CHECK_THAT(is_within_bounds(&p, old_dweight), "seed %d is out of bounds", seed);
    if (p.plain[OUT]) CHECK_THAT(one_row_alone_agrees(&p), "seed %d: a row alone differs", seed);

    OK(on_cpu ? run_in_hostile_modes(&p, placed) : run(&p, placed));
    for (role r = OUT; r < ROLES; r++) {
        if (!p.plain[r]) continue;
        const int64_t offset =
            rms_tensor_buffer(placed[r]).offset / rms_dtype_size(rms_tensor_dtype(placed[r]));
        OK(rms_tensor_copy(view_of(expected[p.over[r]], rms_tensor_shape(placed[r]),
                                   rms_tensor_strides(placed[r]), offset),
                           p.plain[r], NULL));
    }
    for (role r = X; r < ROLES; r++) {
        if (bases[r])
            CHECK_THAT(same_bits(bases[r], expected[r]), "seed %d: operand %d differs", seed, r);
    }
    release_all();
}

static int number_from(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

TEST(random_calls_hold_the_three_rules) {
    const int first = number_from("SEED", 0),
              count = number_from("CASES", getenv("SEED") ? 1 : 2000);
    for (int seed = first; seed < first + count; seed++) try_case(seed);
    printf("(%d cases) ", count);
}
