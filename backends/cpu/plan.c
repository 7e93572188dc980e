#include "plan.h"

#include "order.h"

/* A tile's rows are doubled until it has this many elements. A gate's tiles are smaller, so that
 * its buffers stay in the first-level cache too. */
#define TILE_ELEMENTS 4096
#define GATED_TILE_ELEMENTS 1024

/* Rows that are wider than this get no optional scratch, which keeps the scratch small. */
#define MAX_WIDTH_FOR_OPTIONAL_SCRATCH (1 << 20)

/* From this many rows on, converting the weight once is quicker than converting it for each row. */
#define MIN_ROWS_TO_PREPARE_SCALE 4

/* --- The call's tensors --- */

static bool needs_f64_arithmetic(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F64: return true;
    case RMS_F32:
    case RMS_F16:
    case RMS_BF16:
    case RMS_DTYPE_NONE: break;
    }
    return false;
}

/* Sets in_f64, exceeds_cache and rows_with_constant_stride. */
static void survey_tensors(cpu_plan *plan, int64_t cache_bytes) {
    const rms_call *call = plan->call;
    const rms_operand *const tensors[] = {call->x,   call->y,    call->residual,
                                          call->sum, call->gate, call->dy,
                                          call->dx,  call->dsum, call->dgate};
    bool in_f64 = needs_f64_arithmetic(dtype_of(call->weight)) ||
                  needs_f64_arithmetic(dtype_of(call->dweight));
    bool has_gaps_between_rows = false;
    int64_t bytes_per_element = 0;
#pragma GCC unroll 9
    for (size_t i = 0; i < sizeof tensors / sizeof(void *); i++) {
        if (!tensors[i]) continue;
        in_f64 |= needs_f64_arithmetic(tensors[i]->dtype);
        has_gaps_between_rows |= tensors[i]->strides[RMS_OUTER_RANK - 1] != call->width;
        bytes_per_element += rms_dtype_size(tensors[i]->dtype);
    }
    plan->in_f64 = in_f64;
    plan->exceeds_cache = call->rows * call->width * bytes_per_element >= cache_bytes;

    /* The call's rows are evenly spaced along its last outer axis. Their groups are evenly spaced
     * too, unless there is a gap after each row's last group. */
    if (call->groups > 1 && has_gaps_between_rows) {
        plan->rows_with_constant_stride = call->groups;
    } else {
        plan->rows_with_constant_stride = call->outer[RMS_OUTER_RANK - 1] * call->groups;
    }
}

/* --- The norm's operands --- */

/* With NULL, the operand is absent. */
INLINE void use_tensor(cpu_plan *plan, norm_operand operand, const rms_operand *tensor) {
    plan->tensors[operand] = tensor;
    plan->format.dtype[operand] = dtype_of(tensor);
}

static void use_buffer(cpu_plan *plan, norm_operand operand, tile_buffer buffer, rms_dtype dtype) {
    plan->tensors[operand] = NULL;
    plan->buffers[operand] = buffer;
    plan->format.dtype[operand] = dtype;
}

static void use_callers_tensors(cpu_plan *plan) {
    const rms_call *call = plan->call;
    if (call->sum) {
        /* Addition commutes. Making an f32 term the residual spares kernels/formats.h the formats
         * with the terms the other way around. */
        const bool swaps_terms = call->x->dtype == RMS_F32;
        use_tensor(plan, X, call->sum);
        use_tensor(plan, ADDEND, swaps_terms ? call->residual : call->x);
        use_tensor(plan, RESIDUAL, swaps_terms ? call->x : call->residual);
    } else {
        use_tensor(plan, X, call->x);
        use_tensor(plan, ADDEND, NULL);
        use_tensor(plan, RESIDUAL, NULL);
    }
    use_tensor(plan, SUM, call->sum);
    use_tensor(plan, DY, call->dy);
    use_tensor(plan, DSUM, call->dsum);
    use_tensor(plan, OUT, call->direction == RMS_FORWARD ? call->y : call->dx);
    use_tensor(plan, WEIGHTED, NULL);
    use_tensor(plan, WEIGHT, call->weight);
    plan->format.early_rounding = call->early_rounding;
    plan->format.adds_weight_offset = call->weight_offset != 0;
    plan->format.paired = false;
}

/* Redirects the operands that pass through the gate to tile buffers. */
static void use_gate_buffers(cpu_plan *plan) {
    const rms_call *call = plan->call;
    const rms_dtype working = working_dtype(plan);
    if (call->gate_order == RMS_GATE_BEFORE) {
        use_buffer(plan, X, NORM_BUFFER, working);
        if (call->direction == RMS_BACKWARD) use_buffer(plan, OUT, NORM_BUFFER, working);
        /* The residual lies outside the gate, so the gate's own loops add it. */
        use_tensor(plan, ADDEND, NULL);
        use_tensor(plan, RESIDUAL, NULL);
        use_tensor(plan, SUM, NULL);
        use_tensor(plan, DSUM, NULL);
    } else if (call->direction == RMS_FORWARD) {
        /* Storing y in a buffer of that dtype is what applies gate_rounding. */
        use_buffer(plan, OUT, NORM_BUFFER, call->gate_rounding ? call->gate_rounding : working);
    } else {
        use_buffer(plan, DY, NORM_BUFFER, working);
        if (call->dgate) use_buffer(plan, WEIGHTED, WEIGHTED_BUFFER, working);
    }
}

/* Returns the number of tile buffers that a tile needs room for. */
static int plan_operands(cpu_plan *plan) {
    const rms_call *call = plan->call;
    use_callers_tensors(plan);
    if (call->gate) {
        use_gate_buffers(plan);
        return TILE_BUFFERS;
    }
    if (!has(&plan->format, OUT) && call->width <= MAX_WIDTH_FOR_OPTIONAL_SCRATCH) {
        /* Only dweight is wanted. Every specialized pass writes a dx, and letting it write one into
         * a buffer is still quicker than the general pass. */
        use_buffer(plan, OUT, NORM_BUFFER, call->x->dtype);
        return 1;
    }
    return 0;
}

/* --- Tiles and scratch --- */

static int64_t choose_tile_rows(const cpu_plan *plan) {
    const int64_t elements = plan->call->gate ? GATED_TILE_ELEMENTS : TILE_ELEMENTS;
    int64_t rows = 1;
    while (rows < min(MAX_TILE_ROWS, plan->rows) && rows * plan->width < elements)
        rows = min(2 * rows, MAX_TILE_ROWS);
    return rows;
}

/* A row in the scratch is padded, since the f32 kernels store whole vectors there, and the f64
 * kernels whole links. */
static int64_t scratch_row_bytes(const cpu_plan *plan) {
    if (plan->in_f64) return round_up(plan->width, LINK) * (int64_t)sizeof(double);
    return round_up(plan->width, LANES) * (int64_t)sizeof(float);
}

/* The specialized passes of kernels/formats.h add no offset. They read a weight that is f32, or
 * that has the output's dtype. A prepared scale serves in every other case. */
static bool gains_by_preparing_scale(const cpu_plan *plan) {
    const norm_format *format = &plan->format;
    const rms_dtype *dtype = format->dtype;
    const bool rows_have_one_dtype =
        dtype[OUT] == dtype[X] && (!is_backward(format) || dtype[DY] == dtype[X]);
    if (format->adds_weight_offset) return true;
    if (dtype[WEIGHT] == RMS_F32) /* is fine as it is, unless it must be reordered to be paired */
        return rows_have_one_dtype && dtype[X] == RMS_BF16;
    if (dtype[WEIGHT] != dtype[OUT]) return true;
    if (is_backward(format) && !rows_have_one_dtype) return true;
    return plan->call->rows >= MIN_ROWS_TO_PREPARE_SCALE;
}

/* Adds the parts of the scratch that only make the f32 kernels quicker. */
static void plan_optional_scratch(cpu_plan *plan) {
    if (plan->in_f64 || plan->call->width > MAX_WIDTH_FOR_OPTIONAL_SCRATCH) return;
    if (gains_by_preparing_scale(plan))
        plan->scratch.scale_bytes = plan->call->groups * scratch_row_bytes(plan);
    if (has(&plan->format, SUM) && plan->exceeds_cache)
        plan->scratch.sum_copy_bytes = plan->tile_rows * scratch_row_bytes(plan);
}

/* --- dweight --- */

/* Rows in one block of dweight, as docs/numerics.md defines them. */
static int64_t rows_per_block(int64_t rows, int64_t width) {
    int log2_cap = LOG2_LARGEST_BLOCK_CAP;
    while (log2_cap > LOG2_SMALLEST_BLOCK_CAP &&
           width > INT64_C(1) << (LOG2_VALUES_IN_ALL_BLOCKS - log2_cap))
        log2_cap--;
    const int64_t rows_at_cap = ((rows - 1) >> log2_cap) + 1;
    return max(MIN_BLOCK_ROWS, rows_at_cap);
}

/* The most partial rows that a share's stack can hold at once. Each is the sum of a subtree of
 * blocks. The first share starts at block 0, so its subtrees only shrink, and it has at most one of
 * each size. Those of a later share first grow and then shrink, which makes two of each size. */
static int64_t max_stack_depth(int64_t blocks, int shares) {
    if (shares == 1) return bit_length(blocks);
    return 2 * bit_length(divide_rounding_up(blocks, shares)) - 1;
}

static void plan_dweight(cpu_plan *plan) {
    const rms_call *call = plan->call;
    dweight_plan *dweight = &plan->dweight;
    const int64_t all_rows = call->rows_before + call->rows + call->rows_after;
    const int64_t block_rows = rows_per_block(all_rows, plan->width);
    dweight->block_rows = block_rows * call->groups;
    dweight->blocks = all_rows <= block_rows ? 1 : divide_rounding_up(all_rows, block_rows);

    /* In f64, a second row collects the terms that are too large for the first: see extreme.h. */
    dweight->group_bytes = scratch_row_bytes(plan) * (plan->in_f64 ? 2 : 1);
    dweight->partial_bytes = call->groups * dweight->group_bytes;

    /* A call that comes in pieces has one share, whose stack waits in the scratch between them. */
    const bool comes_in_pieces = all_rows > call->rows;
    plan->shares = comes_in_pieces ? 1 : (int)min(plan->shares, dweight->blocks);
    plan->scratch.partials_bytes =
        max_stack_depth(dweight->blocks, plan->shares) * dweight->partial_bytes;
}

void make_plan(const rms_call *call, int max_shares, int64_t cache_bytes, cpu_plan *plan) {
    plan->call = call;
    plan->rows = call->rows * call->groups;
    plan->width = call->groups > 1 ? call->width / call->groups : call->width;
    plan->shares = max_shares;
    survey_tensors(plan, cache_bytes);
    const int buffer_count = plan_operands(plan);

    plan->tile_rows = choose_tile_rows(plan);
    plan->buffer_stride = scratch_row_bytes(plan);
    plan->scratch =
        (scratch_plan){.buffers_bytes = buffer_count * plan->tile_rows * plan->buffer_stride};
    plan_optional_scratch(plan);

    plan->dweight = (dweight_plan){0};
    if (call->dweight) plan_dweight(plan);
}
