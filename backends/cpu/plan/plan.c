#include "plan.h"

#include "scratch.h"
#include "shares.h"
#include "stages.h"
#include "tiles.h"

/* With fewer adjacent rows, a channels-first call would leave too many lanes empty. */
#define MIN_CHANNELS_FIRST_ROWS 8

static bool changes_between_adjacent_rows(const rms_operand *parameter) {
    return parameter && parameter->strides[RMS_OUTER_RANK - 1] != 0;
}

bool suits_channels_first(const rms_call *call) {
    if (changes_between_adjacent_rows(call->weight) || changes_between_adjacent_rows(call->bias))
        return false;
    return call->outer[RMS_OUTER_RANK - 1] >= MIN_CHANNELS_FIRST_ROWS &&
           call->width <= MAX_CHANNELS;
}

bool plainly_needs_no_scratch(const rms_call *call) {
    if (!call->y || call->rows >= MIN_ROWS_TO_PREPARE) return false;
    const bool reads_weight_where_it_lies =
        dtype_of(call->weight) == call->y->dtype && call->weight_offset == 0;
    const bool is_row_major = call->x->element_stride == 1 && call->y->element_stride == 1;
    return reads_weight_where_it_lies && is_row_major && !call->sum && !call->gate &&
           !needs_affine_stage(call);
}

/* Other cores use the last cache too, so a call is prefetched before it fills that cache. But on
 * recent cores, prefetching rows that are still there slows a call down by up to a fifth. */
static int64_t most_bytes_without_prefetch(const cpu_plan *plan, int64_t cache_bytes) {
    return has_large_first_cache(plan) ? cache_bytes / 4 * 3 : cache_bytes / 3;
}

/* Sets what follows from the operands' dtypes and layouts. */
static void survey_operands(cpu_plan *plan, int64_t cache_bytes) {
    const rms_call *call = plan->call;
    enum { INPUTS = 5, OPERANDS = 9 };
    const rms_operand *const operands[OPERANDS] = {call->x,   call->residual, call->gate,
                                                   call->dy,  call->dsum,     call->y,
                                                   call->sum, call->dx,       call->dgate};
    bool has_row_major = false;
    int channels_first = 0;
    int64_t bytes_per_element = 0;
#pragma GCC unroll 9
    for (int i = 0; i < OPERANDS; i++) {
        const rms_operand *operand = operands[i];
        if (!operand) continue;
        bytes_per_element += rms_dtype_size(operand->dtype);
        if (operand->element_stride == 1) {
            has_row_major = true;
        } else {
            plan->transposed[channels_first++] =
                (transposed_operand){operand, .is_output = i >= INPUTS};
        }
    }
    plan->in_f64 = has_f64_operand(call);
    const int64_t bytes = call->rows * call->width * bytes_per_element;
    plan->exceeds_cache = bytes >= cache_bytes;
    plan->channels_first = !has_row_major && !plan->in_f64;
    plan->prefetches = bytes > most_bytes_without_prefetch(plan, cache_bytes);
    plan->transposed_count = plan->channels_first ? 0 : channels_first;
}

void make_plan(const rms_call *call, const cpu_kernels *kernels, cache_sizes caches, int threads,
               cpu_plan *plan) {
    plan->call = call;
    plan->kernels = kernels;
    plan->first_cache_bytes = caches.first;
    plan->is_one_of_many = false;
    /* The first case spares a small call a division. */
    plan->width = call->groups == 1 ? call->width : call->width / call->groups;
    survey_operands(plan, caches.last);
    plan_stages(plan);
    plan->dweight = (dweight_plan){0};
    if (has_reduced_output(call)) plan_blocks(plan);
    plan_shares(plan, threads);
    plan->dweight.stacks = plan->division == BY_ROWS ? plan->shares : 1;
    plan_tiles(plan);
    plan_slabs(plan);
    plan_scratch(plan);
}
