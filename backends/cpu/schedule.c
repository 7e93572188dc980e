#include "schedule.h"

#include <omp.h>
#include <stdalign.h>

#define KEPT_BYTES 32768

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* Where the share of `thread` begins, when `count` items are dealt evenly. */
static int64_t share_start(int64_t count, int thread, int threads) {
    return threads == 1 ? count * thread : count / threads * thread + min(thread, count % threads);
}

static int threads_for(const machine *host, const rms_call *call, int64_t items) {
    const int64_t useful = min(items, call->rows * call->width / host->thread_elements);
    return useful < 2 ? 1 : (int)min(useful, machine_threads());
}

static rms_dtype dtype_of(const rms_operand *operand) {
    return operand ? operand->dtype : RMS_DTYPE_NONE;
}

static bool in_f64(const rms_call *call) {
    const unsigned all = call->x->dtype | dtype_of(call->weight) | dtype_of(call->y) |
                         dtype_of(call->residual) | dtype_of(call->sum) | dtype_of(call->dy) |
                         dtype_of(call->dsum) | dtype_of(call->dx) | dtype_of(call->dweight);
    return rms_dtype_size(all) & 8;
}

static bool same_start(const rms_operand *a, const rms_operand *b) {
    return b && rms_address(a->buffer) == rms_address(b->buffer);
}

/* An ordinary store first reads its line, which is wasted on an output that will not stay in the
 * cache. An output that lies over an input has been read already. */
static bool should_stream(const machine *host, const rms_call *call, const rms_operand *out) {
    if (!out) return false;
    const int64_t size = rms_dtype_size(out->dtype);
    const int64_t moved =
        size + rms_dtype_size(call->x->dtype) + rms_dtype_size(dtype_of(call->dy));
    if (call->rows * call->width * moved <= host->cache_bytes) return false;
    uintptr_t starts = (uintptr_t)rms_address(out->buffer);
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        starts |= (uintptr_t)(out->strides[axis] * size);
    return starts % 16 == 0 && !same_start(out, call->x) && !same_start(out, call->residual) &&
           !same_start(out, call->dy) && !same_start(out, call->dsum);
}

INLINE row_set rows_from(const rms_call *call, const rms_operand *operand, int64_t first) {
    if (!operand) return (row_set){0};
    return (row_set){rms_row(call, operand, first),
                     operand->strides[RMS_OUTER_RANK - 1] * rms_dtype_size(operand->dtype),
                     operand->dtype};
}

/* The rows from `first` that are evenly spaced, up to `end`. */
static int64_t run_length(const rms_call *call, int64_t first, int64_t end) {
    const int64_t inner = call->outer[RMS_OUTER_RANK - 1];
    return end <= inner ? end - first : min(end - first, inner - first % inner);
}

static const kernels *begin_runs(const machine *host, const rms_call *call, run *work) {
    *work = (run){.width = call->width,
                  .inverse_width = 1 / (double)call->width,
                  .eps = call->eps,
                  .weight_offset = call->weight_offset,
                  .early_rounding = call->early_rounding,
                  .in_f64 = in_f64(call),
                  .weight = rows_from(call, call->weight, 0)};
    return work->in_f64 ? &f64_kernels : host->kernels;
}

/* Adds a few rows, then normalizes them while they are in the cache. A streamed sum is not in the
 * cache, so the norm reads a second copy. */
static void add_and_normalize(const machine *host, const rms_call *call, int64_t first,
                              int64_t end) {
    alignas(64) char kept[KEPT_BYTES];
    run sum, norm;
    const kernels *kernel = begin_runs(host, call, &sum);
    const int64_t row_bytes = call->width * rms_dtype_size(call->sum->dtype);
    norm = sum;
    norm.stream = should_stream(host, call, call->y);
    sum.stream = !sum.in_f64 && row_bytes <= KEPT_BYTES && should_stream(host, call, call->sum);
    if (sum.stream) sum.kept = (row_set){kept, row_bytes, call->sum->dtype};
    const int64_t at_once = max(1, KEPT_BYTES / 4 / row_bytes);
    for (; first < end; first += sum.count) {
        sum.count = norm.count = min(at_once, run_length(call, first, end));
        sum.x = rows_from(call, call->x, first);
        sum.addend = rows_from(call, call->residual, first);
        sum.out = rows_from(call, call->sum, first);
        kernel->add(&sum);
        norm.x = sum.stream ? sum.kept : sum.out;
        norm.out = rows_from(call, call->y, first);
        kernel->forward(&norm);
    }
}

static void normalize(const machine *host, const rms_call *call, int64_t first, int64_t end) {
    run work;
    const kernels *kernel = begin_runs(host, call, &work);
    work.stream = should_stream(host, call, call->y);
    for (; first < end; first += work.count) {
        work.count = run_length(call, first, end);
        work.x = rows_from(call, call->x, first);
        work.out = rows_from(call, call->y, first);
        kernel->forward(&work);
    }
}

typedef struct job {
    const machine *host;
    const rms_call *call;
    int threads;
    int64_t block_rows, blocks;
    int64_t group_blocks, groups;
    int64_t pitch, spare_rows;
} job;

typedef void (*share)(const job *whole, int thread, int threads);

static void run_share(share part, const job *whole, int thread, int threads) {
    const float_mode callers = ieee_enter();
    __asm__ volatile("" : "+r"(part) : : "memory"); /* or inlined arithmetic could move ahead */
    part(whole, thread, threads);
    ieee_leave(callers);
}

/* OpenMP may grant fewer threads than it was asked for. */
static void run_shares(share part, const job *whole) {
    if (whole->threads == 1) {
        run_share(part, whole, 0, 1);
        return;
    }
#pragma omp parallel num_threads(whole->threads)
    run_share(part, whole, omp_get_thread_num(), omp_get_num_threads());
}

static void forward_share(const job *whole, int thread, int threads) {
    const rms_call *call = whole->call;
    (call->residual ? add_and_normalize : normalize)(whole->host, call,
                                                     share_start(call->rows, thread, threads),
                                                     share_start(call->rows, thread + 1, threads));
}

void schedule_forward(const machine *host, const rms_call *call) {
    const job whole = {.host = host, .call = call, .threads = threads_for(host, call, call->rows)};
    run_shares(forward_share, &whole);
}

static void differentiate(const job *whole, const kernels *kernel, run *work, int64_t first,
                          int64_t end) {
    const rms_call *call = whole->call;
    for (work->fresh = true; first < end; first += work->count, work->fresh = false) {
        work->count = run_length(call, first, end);
        work->x = rows_from(call, call->x, first);
        work->dy = rows_from(call, call->dy, first);
        work->addend = rows_from(call, call->dsum, first);
        work->out = rows_from(call, call->dx, first);
        kernel->backward(work);
    }
}

static job plan_blocks(const machine *host, const rms_call *call) {
    job whole = {.host = host, .call = call, .pitch = divide_up(call->width, LANES) * LANES};
    const int64_t most_blocks = min(max((1 << 21) / call->width, 256), 8192);
    whole.block_rows = in_f64(call) ? call->rows : max(8, divide_up(call->rows, most_blocks));
    whole.blocks = divide_up(call->rows, whole.block_rows);
    whole.threads = threads_for(host, call, whole.blocks);
    const int64_t fair = divide_up(whole.blocks, whole.threads);
    for (whole.group_blocks = 1; whole.group_blocks < fair; whole.group_blocks *= 2)
        whole.spare_rows++;
    for (;; whole.group_blocks /= 2, whole.spare_rows--) {
        whole.groups = divide_up(whole.blocks, whole.group_blocks);
        const int64_t most =
            min(divide_up(whole.groups, whole.threads) * whole.group_blocks, whole.blocks);
        if (most <= fair + fair / 16) return whole;
    }
}

int64_t schedule_scratch_size(const machine *host, const rms_call *call) {
    if (!call->dweight) return 0;
    const job whole = plan_blocks(host, call);
    return (whole.groups + whole.threads * whole.spare_rows) * whole.pitch *
           rms_dtype_size(call->dweight->dtype);
}

static void sum_blocks(const job *whole, const kernels *kernel, run *work, int64_t first,
                       int64_t count, float *into, float *spare) {
    if (count == 1) {
        work->partial = into;
        differentiate(whole, kernel, work, first * whole->block_rows,
                      min((first + 1) * whole->block_rows, whole->call->rows));
        return;
    }
    const int64_t half = lower_half(count);
    sum_blocks(whole, kernel, work, first, half, into, spare);
    sum_blocks(whole, kernel, work, first + half, count - half, spare, spare + whole->pitch);
    kernel->add_partial(into, spare, whole->pitch);
}

static void finish_columns(const job *whole, int64_t first, int64_t end) {
    const rms_call *call = whole->call;
    float *total = rms_address(call->scratch);
    for (int64_t step = 1; step < whole->groups; step *= 2) {
        for (int64_t group = 0; group + step < whole->groups; group += 2 * step) {
            float *into = total + group * whole->pitch + first;
            whole->host->kernels->add_partial(into, into + step * whole->pitch, end - first);
        }
    }
    end = min(end, call->width);
    if (call->dweight->dtype == RMS_F64) {
        double *dweight = rms_address(call->dweight->buffer);
        const double *sum = rms_address(call->scratch);
        for (int64_t i = first; i < end; i++)
            dweight[i] = call->accumulate ? dweight[i] + sum[i] : sum[i];
    } else {
        float *dweight = rms_address(call->dweight->buffer);
        const bool accumulate = call->accumulate;
        for (int64_t i = first; i < end; i++)
            dweight[i] = accumulate ? dweight[i] + (total[i] + 0.0F) : total[i] + 0.0F;
    }
}

static void backward_share(const job *whole, int thread, int threads) {
    const rms_call *call = whole->call;
    run work;
    const kernels *kernel = begin_runs(whole->host, call, &work);
    work.stream = should_stream(whole->host, call, call->dx);
    if (!call->dweight) {
        differentiate(whole, kernel, &work, share_start(call->rows, thread, threads),
                      share_start(call->rows, thread + 1, threads));
        return;
    }
    float *totals = rms_address(call->scratch);
    float *spare = totals + (whole->groups + thread * whole->spare_rows) * whole->pitch;
    for (int64_t group = share_start(whole->groups, thread, threads);
         group < share_start(whole->groups, thread + 1, threads); group++) {
        const int64_t first = group * whole->group_blocks;
        sum_blocks(whole, kernel, &work, first, min(whole->group_blocks, whole->blocks - first),
                   totals + group * whole->pitch, spare);
    }
    if (threads > 1) {
#pragma omp barrier
    }
    const int64_t vectors = whole->pitch / LANES;
    finish_columns(whole, share_start(vectors, thread, threads) * LANES,
                   share_start(vectors, thread + 1, threads) * LANES);
}

void schedule_backward(const machine *host, const rms_call *call) {
    const job whole =
        call->dweight
            ? plan_blocks(host, call)
            : (job){.host = host, .call = call, .threads = threads_for(host, call, call->rows)};
    run_shares(backward_share, &whole);
}
