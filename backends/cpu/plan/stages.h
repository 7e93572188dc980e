/* Chooses the stages that a call takes. */
#ifndef CPU_PLAN_STAGES_H
#define CPU_PLAN_STAGES_H

#include "plan.h"

/* The scale of wider rows is not prepared, which keeps the scratch small. */
#define WIDEST_PREPARED (INT64_C(1) << 20)

/* With fewer rows, preparing the scale takes longer than it saves. */
#define MIN_ROWS_TO_PREPARE 4

/* f32 rows take the row stage from this width on. So does a forward at width 128, for which that
 * stage has straight-line code. */
#define MIN_WIDTH_ROW_BY_ROW 192

/* A row is long if its inputs take an 8th of the first cache or more. The row stage then has no
 * lookahead, because the cache has no room for a second row. */
#define LONG_ROWS_IN_FIRST_CACHE 8

/* A row is short if its inputs take under a 24th of that cache. It then gets MAX_LOOKAHEAD. */
#define SHORT_ROWS_IN_FIRST_CACHE 24

/* The dtypes that the norm sees, between the prologue and the epilogue. describe_tile, in
 * ../pipeline/tile.c, gives a tile the buffers that go with these. */
static inline norm_dtypes dtypes_of_norm(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    norm_dtypes dtypes = {.x = dtype_of(call->sum ? call->sum : call->x),
                          .dy = dtype_of(call->dy),
                          .dsum = dtype_of(call->dsum),
                          .out = dtype_of(call->y ? call->y : call->dx),
                          .scale = dtype_of(call->weight),
                          .early_rounding = call->early_rounding,
                          .adds_weight_offset = call->weight_offset != 0};
    if (call->exact_sum) dtypes.x = exact_sum_dtype(call);
    if (call->gate && call->gate_order == RMS_GATE_BEFORE) {
        dtypes.x = working_dtype(plan);
        dtypes.dsum = RMS_DTYPE_NONE;
        if (call->dy) dtypes.out = working_dtype(plan);
    } else if ((call->gate && call->dy) || replaces_dy(call)) {
        dtypes.dy = working_dtype(plan);
    } else if (call->gate) {
        dtypes.out = call->gate_rounding ? call->gate_rounding : working_dtype(plan);
    }
    if (!dtypes.out) dtypes.out = dtypes.x;
    return dtypes;
}

/* The specialized stages read a scale that is f32 or, for a few rows, has the output's dtype.
 *
 * The pieces of one call may differ in their rows, and so in this choice. But they share partial
 * rows of dweight, so the choice must not change whether the stages are paired. */
static inline bool should_prepare_scale(const cpu_plan *plan) {
    const norm_dtypes *of = &plan->dtypes;
    if (plan->in_f64 || plan->width > WIDEST_PREPARED) return false;
    if (plan->channels_first || of->adds_weight_offset) return true;
    const bool has_one_dtype = of->out == of->x && (!of->dy || of->dy == of->x);
    /* Rows that are all bf16 are paired, and need an f32 weight in that order too. */
    if (of->scale == RMS_F32) return has_one_dtype && of->x == RMS_BF16;
    const bool has_stage_for_weight = of->scale == of->out && (!of->dy || has_one_dtype);
    return !has_stage_for_weight || plan->call->rows >= MIN_ROWS_TO_PREPARE;
}

static inline bool should_overlap(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    if (!plan->exceeds_cache || !plan->stages.overlap || plan->width < SEGMENT) return false;
    if (call->gate || call->exact_sum || plan->has_affine_stage) return false;
    return !call->residual ||
           (call->x->dtype == call->y->dtype && call->residual->dtype == call->sum->dtype);
}

static inline bool has_long_rows(const cpu_plan *plan) {
    return LONG_ROWS_IN_FIRST_CACHE * input_bytes_of_row(plan) >= plan->first_cache_bytes;
}

static inline int lookahead_of_row_stage(const cpu_plan *plan) {
    if (!plan->stages.rows_look_ahead || has_long_rows(plan)) return 0;
    const bool has_short_rows =
        SHORT_ROWS_IN_FIRST_CACHE * input_bytes_of_row(plan) < plan->first_cache_bytes;
    return has_short_rows ? MAX_LOOKAHEAD : 1;
}

/* Tiles are better for rows so short that their own fold and rstd would show. Where rows come from
 * memory, only the stages of a tile prefetch and stream. */
static inline bool should_go_row_by_row(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    if (!plan->stages.rows || plan->prefetches || call->groups > 1) return false;
    if (call->gate || call->sum || plan->has_affine_stage) return false;
    if (call->dy && (!call->dx || !call->dweight || call->dsum)) return false;
    if (plan->lookahead > 0)
        return plan->width >= MIN_WIDTH_ROW_BY_ROW || (plan->width == SEGMENT / 2 && call->y);
    return has_long_rows(plan);
}

static inline bool should_add_while_summing(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    return dtype_of(call->residual) == RMS_F32 && call->sum->dtype == RMS_F32 &&
           !plan->prefetches && !call->gate && call->groups == 1;
}

static inline bool needs_affine_stage(const rms_call *call) {
    return call->factor != 0 || call->activation || call->dbias ||
           (call->y && (call->bias || call->sample_rows < call->rows));
}

/* The dtypes by which to choose a sum of squares, where no write stage goes with it. */
static inline norm_dtypes dtypes_of_squares(rms_dtype x) {
    return (norm_dtypes){.x = x, .out = x, .scale = RMS_F32, .scale_is_prepared = true};
}

static inline void plan_stages(cpu_plan *plan) {
    const rms_call *call = plan->call;
    plan->dtypes = dtypes_of_norm(plan);
    plan->has_affine_stage = needs_affine_stage(call);
    if (plan->has_affine_stage && call->y) {
        /* The affine stage takes the place of the write, and reads the weight where it lies. */
        plan->dtypes = dtypes_of_squares(plan->dtypes.x);
        plan->prepares_scale = false;
    } else {
        plan->prepares_scale = should_prepare_scale(plan);
    }
    if (plan->prepares_scale) {
        plan->dtypes.scale = RMS_F32;
        plan->dtypes.scale_is_prepared = true;
        plan->dtypes.adds_weight_offset = false;
    }
    const bool has_row_stages = !plan->in_f64 && !plan->channels_first;
    plan->stages = has_row_stages ? plan->kernels->choose_stages(&plan->dtypes) : (norm_stages){0};
    plan->sum_squares = NULL;
    if (call->activation && call->dy && has_row_stages) {
        const norm_dtypes of_squares = dtypes_of_squares(plan->dtypes.x);
        plan->sum_squares = plan->kernels->choose_stages(&of_squares).sum;
    }
    plan->overlaps = should_overlap(plan);
    plan->lookahead = lookahead_of_row_stage(plan);
    plan->goes_row_by_row = should_go_row_by_row(plan);
    plan->adds_while_summing = has_row_stages && should_add_while_summing(plan);
}

#endif
