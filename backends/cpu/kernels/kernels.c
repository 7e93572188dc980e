/* One share of a call's rows, batch by batch. Compiled once for each instruction set. */
#include "formats.h"
#include "gate.h"
#include "dweight.h"

/* Past these, a row is rescued (docs/numerics.md). */
#define SMALLEST_MEAN 0x1p-100
#define LARGEST_MEAN 0x1p200
#define LARGEST_ALONG 0x1p70

typedef struct share {
    const cpu_job *job;
    const rms_operand *operands[SLOTS];
    format given; /* the call's own, where the pass's may have a prepared weight */
    pass pass;
    pass_function run_pass;
    bool paired;
    double inverse_width, eps;
    row next; /* the first row of the next batch */
    partials dweight;
} share;

typedef struct statistics {
    double mean, inverse, product, along;
} statistics;

INLINE statistics statistics_of(const share *s, const batch *rows, int64_t j) {
    const double mean = fma(rows->squares[j], s->inverse_width, s->eps), inverse = 1 / sqrt(mean);
    const double product = (rows->products[j] + 0.0F) * s->inverse_width;
    return (statistics){mean, inverse, product, product * inverse};
}

/* --- Unusual rows --- */

/* The greatest of the elements' bits without their signs, in the top of 32. */
OUT_OF_LINE int32_t largest_bits(uintptr_t data, rms_dtype dtype, int64_t count) {
    int32_t word = 0;
    int16_t half = 0;
    if (dtype == RMS_F32) {
#pragma omp simd reduction(max : word) simdlen(32)
        for (int64_t i = 0; i < count; i++) {
            const int32_t bits = ((const __attribute__((may_alias)) int32_t *)data)[i] & INT32_MAX;
            word = bits > word ? bits : word;
        }
        return word;
    }
#pragma omp simd reduction(max : half)
    for (int64_t i = 0; i < count; i++) {
        const int16_t bits = (int16_t)(((const int16_t *)data)[i] & INT16_MAX);
        half = (int16_t)(bits > half ? bits : half);
    }
    return half << 16;
}

static bool has_infinity(uintptr_t data, rms_dtype dtype, int64_t width) {
    const int32_t infinity = dtype == RMS_F16 ? 0x7c000000 : 0x7f800000;
    for (int64_t i = 0; i < width; i += 4 * SEGMENT) {
        if (largest_bits(data + (uintptr_t)(i * rms_dtype_size(dtype)), dtype,
                         min(4 * SEGMENT, width - i)) >= infinity)
            return true;
    }
    return false;
}

/* The call's own weight, where the pass's may be a prepared one. */
static uintptr_t given_weight(const share *s, int64_t group) {
    return row_start(s->job, s->job->call->weight, group);
}

/* Whether g and x are both nonzero anywhere in the row. Rows of zeros are common, as padding. */
static bool has_products(const share *s, const row *r, uintptr_t weight) {
    const rms_call *call = s->job->call;
    const rms_dtype *of = s->given.of;
    if (!largest_bits(r->at[DY], of[DY], call->width) ||
        !largest_bits(r->at[X], of[X], call->width))
        return false;
    if (weight && !s->given.offset && !largest_bits(weight, of[WEIGHT], call->width)) return false;
    for (int64_t i = 0; i < call->width; i++) {
        const float scale =
            weight ? (float)rms_load((void *)weight, of[WEIGHT], i) + (float)call->weight_offset
                   : 1;
        if ((float)rms_load((void *)r->at[DY], of[DY], i) * scale != 0 &&
            rms_load((void *)r->at[X], of[X], i) != 0)
            return true;
    }
    return false;
}

/* A row of x with a NaN or an infinity gets the same results without being rescued. */
OUT_OF_LINE bool is_rescued(const share *s, const batch *rows, int64_t j) {
    const row r = row_of(&s->pass, rows, j);
    const statistics its = statistics_of(s, rows, j);
    if (isnan(its.mean) ||
        (isinf(its.mean) && has_infinity(r.at[X], s->given.of[X], s->pass.width)))
        return false;
    if (its.mean < SMALLEST_MEAN || its.mean > LARGEST_MEAN || !(fabs(its.along) <= LARGEST_ALONG))
        return true;
    return s->given.of[DY] && fabs(its.product) < SMALLEST_MEAN &&
           has_products(s, &r, given_weight(s, rows->group[j]));
}

static f64_row row_in_f64(const share *s, const batch *rows, int64_t j) {
    const rms_call *call = s->job->call;
    f64_row r = {.call = call,
                 .format = &s->given,
                 .operands = row_of(&s->pass, rows, j),
                 .offset = s->given.offset ? call->weight_offset : -0.0,
                 .rescued = !s->job->in_f64,
                 .paired = s->paired,
                 .prefetches = s->job->in_f64 && s->job->from_memory,
                 .partial = cleared_part(s->job, &s->dweight, rows->group[j])};
    r.operands.at[WEIGHT] = given_weight(s, rows->group[j]);
    return r;
}

/* --- A batch --- */

#define SETTLED_AT_ONCE (VEC_IS_ONE_REGISTER ? 8 : 4)

/* An int, so that the tests of a row need no branch. */
INLINE int is_within(float value, float low, float high) {
    return (fabsf(value) >= low) & (fabsf(value) <= high);
}

/* From the rows' sums to their factors, and to which of them are rescued. */
static void settle(const share *s, batch *rows) {
    const int count = (int)rows->count;
#pragma omp simd simdlen(SETTLED_AT_ONCE)
    for (int j = 0; j < count; j++) {
        const statistics its = statistics_of(s, rows, j);
        rows->inverse[j] = (float)its.inverse;
        rows->along[j] = -(float)its.along;
    }
    /* A quick test in f32, with room for its roundings, passes all ordinary batches. */
    const float smallest_products = s->given.of[DY] ? 0x1p-99F * (float)s->pass.width : 0;
    int are_ordinary = 1;
#pragma omp simd simdlen(SETTLED_AT_ONCE) reduction(& : are_ordinary)
    for (int j = 0; j < count; j++)
        are_ordinary &= is_within(rows->inverse[j], 0x1p-99F, 0x1p49F) &
                        is_within(rows->along[j], 0, 0x1p69F) &
                        is_within(rows->products[j], smallest_products, INFINITY);
    rows->rescued = 0;
    for (int j = 0; !are_ordinary && j < count; j++)
        rows->rescued |= (uint64_t)is_rescued(s, rows, j) << j;
}

static void sum_and_write(share *s, batch *summed, const batch *written) {
    partials *stack = &s->dweight;
    /* A run of rows ends at a rescued one, and where a block of dweight does. */
    for (int64_t from = 0, to; from < written->count; from = to) {
        const uint64_t rescued = written->rescued >> from;
        to = rescued ? from + max(__builtin_ctzll(rescued), 1) : written->count;
        if (stack->top) to = min(to, from + s->job->block_rows - stack->rows_added);
        s->pass.shared.partial = (float *)stack->top;
        s->pass.new_rows = s->job->whole->groups - stack->rows_added;
        s->run_pass(&s->pass, summed, rescued & 1 ? NULL : written, from, to);
        if (rescued & 1) {
            const f64_row r = row_in_f64(s, written, from);
            compute_in_f64(&r, false);
        }
        if (stack->top) count_rows(s->job, stack, to - from);
    }
    if (summed->count > written->count)
        s->run_pass(&s->pass, summed, NULL, written->count, summed->count);
    if (summed->count > 0) settle(s, summed);
}

static void compute_batch_in_f64(share *s, const batch *rows, bool scale_is_far) {
    for (int64_t j = 0; j < rows->count; j++) {
        const f64_row r = row_in_f64(s, rows, j);
        if (r.call->sum) add_in_f64(&r);
        compute_in_f64(&r, scale_is_far);
        if (r.partial) count_rows(s->job, &s->dweight, 1);
    }
}

/* --- A share --- */

INLINE void describe_call(const cpu_job *job, share *s) {
    const rms_call *call = job->call;
    /* Addition commutes, so the formats need only list an f32 addend as the residual. */
    const bool swapped = call->sum && call->x->dtype == RMS_F32;
    const rms_operand *const addends[] = {call->sum ? call->x : NULL, call->residual};
    const rms_operand *const operands[SLOTS] = {[X] = call->sum ? call->sum : call->x,
                                                [ADDEND] = addends[swapped],
                                                [RESIDUAL] = addends[!swapped],
                                                [SUM] = call->sum,
                                                [DY] = call->dy,
                                                [DSUM] = call->dsum,
                                                [OUT] = call->y ? call->y : call->dx,
                                                [WEIGHTED] = job->weighted,
                                                [WEIGHT] = call->weight};
    s->job = job;
#pragma GCC unroll 9
    for (int slot = 0; slot < SLOTS; slot++) {
        const rms_operand *each = s->operands[slot] = operands[slot];
        s->given.of[slot] = s->pass.format.of[slot] = dtype_of(each);
        s->next.at[slot] = row_start(job, each, 0);
        s->pass.strides.at[slot] = row_stride(job, each);
    }
    s->given.early_rounding = s->pass.format.early_rounding = call->early_rounding;
    s->given.offset = call->weight_offset != 0;
    s->pass.format.offset = s->given.offset && !job->scale_bytes;
    if (job->scale_bytes) s->pass.format.of[WEIGHT] = RMS_F32;
    s->run_pass = pass_for(&s->pass.format, job->scale_bytes > 0, &s->paired);
}

INLINE void convert_weight(const share *s, rms_dtype dtype, bool pairs, float *scale) {
    const format f = {.of[WEIGHT] = dtype, .offset = true};
    const factors k = {.weight_offset = s->given.offset ? s->pass.shared.weight_offset : -0.0F};
    const int64_t width = s->pass.width;
    row r = s->next;
    for (int64_t group = s->job->whole->groups; group > 0;
         group--, r.at[WEIGHT] += s->pass.strides.at[WEIGHT]) {
        for (int64_t i = 0; i < width; i += LANES, scale += LANES) {
            const vec v = load_scale(&r, &f, &k, i, width - i);
            vec_store(scale, RMS_F32, pairs ? vec_pair(v) : v, false);
        }
    }
}

OUT_OF_LINE void prepare_scale(share *s, float *scale) {
    if (s->paired && s->given.of[WEIGHT] == RMS_BF16) {
        convert_weight(s, BF16_PAIRED, false, scale);
    } else {
        convert_weight(s, s->given.of[WEIGHT], s->paired, scale);
    }
    s->next.at[WEIGHT] = (uintptr_t)scale;
    s->pass.strides.at[WEIGHT] = (uintptr_t)round_up(s->pass.width, LANES) * sizeof *scale;
}

/* A load waits for a pending store whose address ends in the same 12 bits. That happens at every
 * step if the output starts just past an input, modulo 4096, as malloc tends to place it. */
static bool follows_an_input(const share *s) {
    const uintptr_t *at = s->next.at;
    return s->given.of[OUT] == RMS_F32 &&
           ((at[OUT] - at[X] - 1) % 4096 < 255 || (at[DY] && (at[OUT] - at[DY] - 1) % 4096 < 255));
}

static void begin_share(const cpu_job *job, int index, share *s) {
    const rms_call *call = job->call;
    pass *p = &s->pass;
    describe_call(job, s);
    p->width = call->width;
    s->inverse_width = 1 / (double)call->width;
    s->eps = call->eps;
    p->prefetch = job->from_memory;
    p->partial_pitch = job->group_bytes / (int64_t)sizeof(float);
    p->shared = (factors){.weight_offset = (float)call->weight_offset, .has_dsum = call->dsum};
    p->stream = gains_by_streaming(job, s->operands[OUT]);
    p->stream_sum = job->copy_bytes && gains_by_streaming(job, call->sum);
    p->downwards = p->stream && follows_an_input(s);
    if (p->stream_sum) p->strides.at[X] = (uintptr_t)(call->width * rms_dtype_size(s->given.of[X]));
    if (job->scale_bytes) prepare_scale(s, (float *)(scratch_of(job, index) + job->stack_bytes));
}

/* Rows are evenly spaced up to `even_until`. */
INLINE void take_batch(share *s, batch *rows, int64_t start, int64_t even_until) {
    rows->start = start;
    rows->count = min(s->job->batch_rows, even_until - start);
#pragma GCC unroll 9
    for (int slot = 0; slot < SLOTS; slot++) {
        rows->first.at[slot] = s->next.at[slot];
        if (slot != WEIGHT) s->next.at[slot] += (uintptr_t)rows->count * s->pass.strides.at[slot];
    }
    const int64_t groups = s->job->whole->groups;
    for (int64_t j = 0, group = groups > 1 ? start % groups : 0; groups > 1 && j < rows->count;
         j++) {
        rows->group[j] = group;
        group = group + 1 < groups ? group + 1 : 0;
    }
}

static void take_planes(const share *s, batch *rows, uintptr_t planes) {
    const cpu_job *job = s->job;
    for (int slot = 0; slot < WEIGHT; slot++)
        if (is_plane(job, s->operands[slot]))
            rows->first.at[slot] = plane_start(job, planes, s->operands[slot] - job->planes);
    if (job->whole->gate) gate_before_norm(job, rows, planes);
}

static void compute_share(const cpu_job *job, int index) {
    const rms_call *call = job->call;
    share s;
    begin_share(job, index, &s);
    const bool scale_is_far =
        job->in_f64 && (has_far(&call->weight_offset, RMS_F64, 1) ||
                        has_far((void *)s.next.at[WEIGHT], s.given.of[WEIGHT], job->whole->width));
    char *copies = scratch_of(job, index) + job->stack_bytes + job->scale_bytes;
    const uintptr_t first_plane = (uintptr_t)copies + (uintptr_t)job->copy_bytes;
    const uintptr_t planes[] = {first_plane, first_plane + (uintptr_t)job->plane_bytes / 2};

    int64_t start = part_start(call->rows, index, job->shares),
            end = part_start(call->rows, index + 1, job->shares);
    s.dweight = call->dweight ? begin_partials(job, index, &start, &end) : (partials){0};
    batch batches[2];
    batches[1].count = 0;
    for (int64_t j = 0; j < job->batch_rows; j++) batches[0].group[j] = batches[1].group[j] = 0;
    for (int64_t even_until = start, turn = 0; start < end || batches[!turn].count > 0;
         turn = !turn) {
        if (start == even_until && start < end) {
            even_until = end <= job->even_rows
                             ? end
                             : min(end, (start / job->even_rows + 1) * job->even_rows);
            for (int slot = 0; start > 0 && slot < WEIGHT; slot++)
                s.next.at[slot] = row_start(job, s.operands[slot], start);
        }
        batch *summed = &batches[turn];
        take_batch(&s, summed, start, even_until);
        start += summed->count;
        if (s.pass.stream_sum)
            summed->first.at[X] = (uintptr_t)(copies + turn * job->copy_bytes / 2);
        if (job->plane_bytes && summed->count > 0) take_planes(&s, summed, planes[turn]);
        if (job->in_f64) {
            compute_batch_in_f64(&s, summed, scale_is_far);
        } else {
            sum_and_write(&s, summed, &batches[!turn]);
        }
        if (job->whole->gate && batches[!turn].count > 0)
            gate_after_norm(job, &batches[!turn], planes[!turn]);
    }
    if (job->from_memory) vec_end_stream();
}

static void finish_dweight(const cpu_job *job, int index) {
    share s;
    describe_call(job, &s);
    for (int64_t group = 0; group < job->whole->groups; group++)
        write_dweight(job, index, group, s.paired);
}

const kernels KERNELS = {compute_share, finish_dweight};
