#include "dweight.h"

#define MOST_BLOCKS 8192
#define MOST_LEVELS 14 /* of a tree over that many */

static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

block_plan plan_blocks(const rms_call *call, const kernels *with, int shares) {
    block_plan plan = {.kernels = with, .pitch = whole_vectors(call->width)};
    const int64_t rows = rms_rows_before(call) + call->rows + rms_rows_after(call);
    if (rows > call->rows) shares = 1;
    int64_t cap = MOST_BLOCKS;
    while (cap > 256 && call->width > (1 << 21) / cap) cap /= 2;
    /* An f64 call has no order to keep, and is one block. */
    plan.block_rows = call->dweight->dtype == RMS_F64 ? rows : max(8, divide_up(rows, cap));
    plan.blocks = divide_up(rows, plan.block_rows);
    plan.shares = (int)min(shares, plan.blocks);
    /* Subtrees grow from a share's start and shrink towards its end: two of each size at most. */
    const int levels = 64 - __builtin_clzll((uint64_t)divide_up(plan.blocks, plan.shares));
    plan.depth = plan.shares == 1 ? levels : 2 * levels - 1;
    return plan;
}

int64_t plan_scratch_size(const block_plan *plan, const rms_call *call) {
    const size_t size =
        call->dweight->dtype == RMS_F64 ? sizeof(double) + sizeof(quad) : sizeof(float);
    return plan->shares * plan->depth * plan->pitch * (int64_t)size;
}

static float *stack_base(const block_plan *plan, const rms_call *call, int index) {
    return (float *)rms_address(call->scratch) + index * plan->depth * plan->pitch;
}

partials partials_begin(const block_plan *plan, int index, share *work) {
    const int64_t first = part_start(plan->blocks, index, plan->shares);
    const int64_t end = part_start(plan->blocks, index + 1, plan->shares);
    const rms_call *call = work->call;
    const int64_t before = rms_rows_before(call), block = first + before / plan->block_rows;
    work->first = first * plan->block_rows;
    work->end = min(end * plan->block_rows, call->rows);
    float *bottom = stack_base(plan, call, index);
    if (call->dweight->dtype == RMS_F64 && before == 0)
        memset(bottom, 0, (size_t)plan_scratch_size(plan, call));
    /* Earlier pieces left one partial row for each bit of their number of blocks. */
    return (partials){.plan = plan,
                      .bottom = bottom,
                      .top = bottom + __builtin_popcountll((uint64_t)(block - first)) * plan->pitch,
                      .rows_added = before % plan->block_rows,
                      .rows_left = work->end - work->first + rms_rows_after(call),
                      .first_block = first,
                      .block = block};
}

void partials_close_block(partials *stack) {
    const int64_t pitch = stack->plan->pitch, end = ++stack->block;
    float *top = stack->top;
    for (int64_t size = 2; (end & (size - 1)) == 0 && end - size >= stack->first_block; size *= 2) {
        stack->plan->kernels->add(top - pitch, top, pitch);
        top -= pitch;
    }
    stack->top = top + pitch;
    stack->rows_added = 0;
}

/* The blocks in the stack entry that starts at `block`: the largest whole subtree before `end`. */
static int64_t subtree_size(int64_t block, int64_t end) {
    int64_t size = 1;
    while ((block & size) == 0 && block + 2 * size <= end) size *= 2;
    return size;
}

static const float *join_stacks(const block_plan *plan, const rms_call *call, int64_t column,
                                int64_t count) {
    float *waiting[MOST_LEVELS + 1] = {NULL};
    int depth = 0;
    int64_t block = 0;
    for (int index = 0; index < plan->shares; index++) {
        const int64_t end = part_start(plan->blocks, index + 1, plan->shares);
        for (float *entry = stack_base(plan, call, index); block < end; entry += plan->pitch) {
            const int64_t size = subtree_size(block, end);
            waiting[depth++] = entry + column;
            for (int64_t sibling = size; block & sibling; sibling *= 2, depth--)
                plan->kernels->add(waiting[depth - 2], waiting[depth - 1], count);
            block += size;
        }
    }
    for (; depth > 1; depth--) plan->kernels->add(waiting[depth - 2], waiting[depth - 1], count);
    return waiting[0];
}

void dweight_finish(const block_plan *plan, const rms_call *call, int slice) {
    const bool accumulate = call->accumulate;
    if (rms_rows_after(call) > 0) return;
    if (call->dweight->dtype == RMS_F64) { /* one block, so one slice */
        double *dweight = rms_address(call->dweight->buffer);
        const double *total = rms_address(call->scratch);
        const quad *extreme = (const quad *)(total + plan->pitch);
        for (int64_t i = 0; i < call->width; i++) {
            const double old = accumulate ? dweight[i] : 0;
            dweight[i] = extreme[i] == 0 ? old + total[i] : (double)(extreme[i] + total[i] + old);
        }
        return;
    }
    const int64_t first = part_start(plan->pitch / LANES, slice, plan->shares) * LANES;
    const int64_t end = part_start(plan->pitch / LANES, slice + 1, plan->shares) * LANES;
    const float *total = join_stacks(plan, call, first, end - first);
    float *dweight = rms_address(call->dweight->buffer);
    const int64_t last = min(end, call->width);
    for (int64_t i = first; i < last; i++)
        dweight[i] = accumulate ? dweight[i] + (total[i - first] + 0.0F) : total[i - first] + 0.0F;
}
