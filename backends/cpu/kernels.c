/* One thread's rows, forward or backward. This file is compiled once for each instruction set.
 *
 * Rows go in batches: while one batch is summed, the one before it is written (passes.h). */
#include "dweight.h"
#include "recipes.h"
#include "wide.h"

/* Past these, a row is rescued (docs/numerics.md). */
#define SMALLEST_MEAN 0x1p-100
#define LARGEST_MEAN 0x1p200
#define LARGEST_ALONG 0x1p70

static int64_t stride_of(const rms_operand *operand) {
    return operand ? operand->strides[RMS_OUTER_RANK - 1] * rms_dtype_size(operand->dtype) : 0;
}

static pass begin_pass(const share *work) {
    const rms_call *call = work->call;
    const int64_t x = stride_of(call->sum ? call->sum : call->x);
    return (pass){.how = {.format = work->format,
                          .weight = work->weight,
                          .weight_offset = (float)call->weight_offset,
                          .prefetch = work->prefetch,
                          .stream_out = work->stream_out,
                          .downwards = work->downwards},
                  .width = call->width,
                  .strides = {x,
                              {stride_of(call->x), stride_of(call->residual)},
                              stride_of(call->dy),
                              stride_of(call->dsum),
                              stride_of(call->dy ? call->dx : call->y),
                              x}};
}

/* From the rows' sums to their factors, and to which of them are rescued. */
static void settle(const share *work, batch *rows) {
    const double inverse_width = work->inverse_width, eps = work->call->eps;
    const bool backward = work->format.dy;
    const int count = rows->count;
    double mean[MOST_ROWS], product[MOST_ROWS], along[MOST_ROWS];
#pragma omp simd simdlen(4)
    for (int j = 0; j < count; j++) {
        mean[j] = fma(rows->squares[j], inverse_width, eps);
        const double inverse = 1 / sqrt(mean[j]);
        product[j] = (rows->products[j] + 0.0F) * inverse_width;
        along[j] = product[j] * inverse;
        rows->inverse[j] = (float)inverse;
        rows->along[j] = -(float)along[j];
    }
    rows->rescued = 0;
    for (int j = 0; j < count; j++) {
        const bool products_out_of_range =
            backward &&
            (!(fabs(along[j]) <= LARGEST_ALONG) ||
             (fabs(product[j]) < SMALLEST_MEAN && row_has_products(work, rows->start + j)));
        if (mean[j] < SMALLEST_MEAN || mean[j] > LARGEST_MEAN || products_out_of_range)
            rows->rescued |= 1U << j;
    }
}

static void set_paired(const pass *p, float *data, const float *end, bool paired) {
    if (p->how.format.x != BF16_PAIRED) return;
    for (; data < end; data += LANES) {
        const vec v = vec_load(data, RMS_F32);
        vec_store(data, RMS_F32, paired ? vec_pair(v) : vec_unpair(v), false);
    }
}

static void rescue(const share *work, const pass *p, int64_t index) {
    partials *stack = work->dweight;
    float *top = stack ? stack->top : NULL;
    if (stack && stack->rows_added) set_paired(p, top, top + p->width, false);
    wide_row(work, index);
    if (!stack) return;
    set_paired(p, top, top + p->width, true);
    partials_count_rows(stack, 1);
}

static void run_rows(const share *work, pass_function function, pass *p, batch *summed,
                     const batch *written, int from, int to) {
    if (from >= to) return;
    partials *stack = written ? work->dweight : NULL;
    if (stack) p->dweight = (partial){stack->top, stack->rows_added == 0};
    p->summed = summed;
    p->written = written;
    p->from = from;
    p->to = to;
    function(p);
    if (stack) partials_count_rows(stack, to - from);
}

static void sum_and_write(const share *work, pass_function function, pass *p, batch *summed,
                          const batch *written) {
    const int together = written->rescued ? 0 : (int)min(summed->count, written->count);
    run_rows(work, function, p, summed, written, 0, together);
    run_rows(work, function, p, summed, NULL, together, summed->count);
    for (int j = together; j < written->count; j++) {
        if (written->rescued >> j & 1) {
            rescue(work, p, written->start + j);
        } else {
            run_rows(work, function, p, NULL, written, j, j + 1);
        }
    }
    settle(work, summed);
}

/* `copies` is NULL, or room for two batches of what the second pass reads in place of x. */
static void run_batches(const share *work, pass_function function, pass *p, char *copies) {
    const int64_t inner = work->call->outer[RMS_OUTER_RANK - 1];
    const int64_t most = batch_rows(p->width);
    /* A batch ends where the spacing of the rows changes, and where a block of dweight does. */
    int64_t even_until = work->end <= inner ? inner : (work->first / inner + 1) * inner;
    int64_t block_until = work->end;
    partials *stack = work->dweight;
    if (stack) {
        block_until = work->first + stack->plan->block_rows - stack->rows_added;
        set_paired(p, stack->bottom, partials_end(stack), true); /* what earlier pieces left */
    }

    batch batches[2];
    batch *summed = batches, *written = batches + 1;
    written->count = 0;
    written->rescued = 0;
    for (int64_t start = work->first; start < work->end || written->count > 0;) {
        if (start == even_until) even_until += inner;
        if (stack && start == block_until) block_until += stack->plan->block_rows;
        summed->start = start;
        summed->count =
            (int)min(min(most, work->end - start), min(even_until, block_until) - start);
        if (summed->count > 0) {
            summed->first.at = rows_at(work->call, start);
            summed->first.source = copies ? copies + (summed - batches) * most * p->strides.source
                                          : summed->first.at.x;
        }
        sum_and_write(work, function, p, summed, written);
        start += summed->count;
        batch *const done = written;
        written = summed;
        summed = done;
    }
    p->written = p->summed = NULL;
    if (p->how.stream_out || p->how.stream_sum) vec_end_stream();
    if (stack) set_paired(p, stack->bottom, partials_end(stack), false);
}

static void run_prepared(const share *work, pass *p) {
    float *scale = work->workspace;
    char *copies = (char *)(scale + whole_vectors(p->width));
    const rms_dtype dtype = in_registers(work->format.x);
    for (int64_t i = 0; i < p->width; i += LANES) {
        const vec v = load_scale(&p->how, i, p->width - i);
        vec_store(scale + i, RMS_F32, dtype == BF16_PAIRED ? vec_pair(v) : v, false);
    }
    p->how.weight = (const char *)scale;
    p->how.stream_sum = work->stream_sum;
    p->how = as_prepared(p->how, dtype, work->call->direction);
    const bool copied = p->how.widens || p->how.stream_sum;
    if (copied) p->strides.source = p->width * rms_dtype_size(p->how.widens ? RMS_F32 : dtype);
    run_batches(work, passes_for(dtype)->prepared[work->call->direction], p,
                copied ? copies : NULL);
}

static void run(const share *work) {
    const format *f = &work->format;
    const rms_direction direction = work->call->direction;
    pass p = begin_pass(work);
    if (work->workspace) {
        run_prepared(work, &p);
    } else if (is_plain(f)) {
        p.how = as_plain(p.how, in_registers(f->x), direction);
        run_batches(work, passes_for(in_registers(f->x))->plain[direction], &p, NULL);
    } else {
        run_batches(work, direction == RMS_FORWARD ? general_forward : general_backward, &p, NULL);
    }
}

static void add(float *into, const float *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec sum = vec_add(vec_load(into + i, RMS_F32), vec_load(from + i, RMS_F32));
        vec_store(into + i, RMS_F32, sum, false);
    }
}

const kernels KERNELS = {run, add};
