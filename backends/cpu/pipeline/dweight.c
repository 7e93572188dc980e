#include "dweight.h"

#include "../kernels/f64/extreme.h"

/* The number of blocks in the entry that starts at `block`, in a stack whose blocks stop at `end`.
 * That entry is the largest subtree that starts there and fits. */
static int64_t blocks_in_entry(int64_t block, int64_t end) {
    int64_t size = 1;
    while (is_multiple(block, 2 * size) && block + 2 * size <= end) size *= 2;
    return size;
}

/* Adds up one range of bytes of all entries of all stacks. The total is left in the first stack's
 * first entry. Threads may do this at the same time, for ranges that do not overlap. */
static void join_stacks(const cpu_plan *plan, int64_t offset, int64_t bytes) {
    /* Subtrees that wait for a sibling: at most one of each size, and the newest. */
    char *waiting[LOG2_LARGEST_BLOCK_CAP + 2] = {NULL};
    int depth = 0;
    for (int stack = 0; stack < plan->dweight.stacks; stack++) {
        const range blocks = blocks_of_stack(plan, stack);
        char *entry = (char *)start_of_stack(plan, stack);
        for (int64_t block = blocks.start; block < blocks.end;) {
            const int64_t size = blocks_in_entry(block, blocks.end);
            waiting[depth++] = entry + offset;
            /* A subtree has a sibling before it for as long as this bit of its start is set. */
            for (int64_t sibling_size = size; block & sibling_size; sibling_size *= 2, depth--)
                plan->kernels->add_partial(waiting[depth - 2], waiting[depth - 1], bytes,
                                           working_dtype(plan));
            block += size;
            entry += plan->dweight.entry_bytes;
        }
    }
    for (; depth > 1; depth--)
        plan->kernels->add_partial(waiting[depth - 2], waiting[depth - 1], bytes,
                                   working_dtype(plan));
}

/* Joins some columns of the row that starts `row_offset` bytes into each entry. Returns that row of
 * the total. */
static const void *join_columns(const cpu_plan *plan, int64_t row_offset, range columns) {
    const int64_t size = rms_dtype_size(working_dtype(plan));
    join_stacks(plan, row_offset + columns.start * size, (columns.end - columns.start) * size);
    return (const void *)(start_of_stack(plan, 0) + (uintptr_t)row_offset);
}

/* One group of dweight or of dbias. */
typedef struct reduced_group {
    int64_t offset; /* of its partial row in each entry, in bytes */
    line output;
    bool paired;
} reduced_group;

/* In a call in f64, the plugin ABI makes the output f64 too. */
static void write_in_f64(const cpu_plan *plan, reduced_group group, range columns) {
    const double *totals = join_columns(plan, group.offset, columns);
    const double *large = join_columns(plan, group.offset + plan->dweight.group_bytes / 2, columns);
    double *output = element_address(group.output, 0);
    for (int64_t i = columns.start; i < min(columns.end, plan->width); i++) {
        const double old = plan->call->accumulate ? output[i] : 0;
        if (large[i] == 0) {
            output[i] = old + totals[i];
        } else {
            const double units = large[i] + totals[i] / LARGE_TERM_UNIT + old / LARGE_TERM_UNIT;
            output[i] = units * LARGE_TERM_UNIT;
        }
    }
}

static void write_in_f32(const cpu_plan *plan, reduced_group group, range columns) {
    const rms_call *call = plan->call;
    /* Only where each row has a gradient of its own are those as large as the other outputs. */
    const bool streams = plan->is_one_of_many && plan->exceeds_cache && call->rows == 1 &&
                         !call->accumulate && group.output.address % STREAMING_ALIGNMENT == 0;
    const uintptr_t ahead = streams ? 0 : bytes_to_next_sample(plan, 1, group.output.dtype);
    const reduced_operands operands = {.total = join_columns(plan, group.offset, columns),
                                       .output = group.output,
                                       .paired = group.paired,
                                       .accumulate = call->accumulate,
                                       .streams = streams,
                                       .ahead = ahead};
    columns.end = min(columns.end, plan->width);
    plan->kernels->write_dweight(&operands, columns);
}

static void write_groups(const cpu_plan *plan, const rms_operand *output, int64_t offset,
                         bool paired, range columns) {
    reduced_group group = {
        .offset = offset,
        .output = {.address = (uintptr_t)rms_address(output->buffer), .dtype = output->dtype},
        .paired = paired};
    for (int64_t n = 0; n < plan->call->groups; n++) {
        if (plan->in_f64) {
            write_in_f64(plan, group, columns);
        } else {
            write_in_f32(plan, group, columns);
        }
        group.offset += plan->dweight.group_bytes;
        group.output.address = (uintptr_t)element_address(group.output, plan->width);
    }
}

void finish_dweight(const cpu_plan *plan, int share_index) {
    const rms_call *call = plan->call;
    const range vectors =
        nth_part(divide_rounding_up(plan->width, LANES), share_index, plan->shares);
    const range columns = {.start = vectors.start * LANES, .end = vectors.end * LANES};
    if (call->dweight) write_groups(plan, call->dweight, 0, plan->stages.paired, columns);
    if (!call->dbias) return;
    const rms_dtype dz = call->activation ? working_dtype(plan) : call->dy->dtype;
    write_groups(plan, call->dbias, plan->dweight.dbias_offset,
                 dbias_is_paired(dz, plan->channels_first), columns);
}
