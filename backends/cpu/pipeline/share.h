/* What one thread knows while it computes its share. */
#ifndef CPU_PIPELINE_SHARE_H
#define CPU_PIPELINE_SHARE_H

#include "../plan/plan.h"

typedef struct share {
    const cpu_plan *plan;
    uintptr_t scratch;         /* its own part */
    range groups;              /* those of the tiles that it is working through */
    int64_t first_row_of_slab; /* the first that is in the copies of the transposed operands */
    partial_stack stack;       /* of dweight */
    partial_stack dbias_stack; /* set only if the call has a dbias */
    bool scale_is_extreme;     /* in an f64 call: see ../kernels/f64/safe_range.h */

    /* These are for the one tile that has been summed and is still to be written. */
    row_values values;
    bool *is_rescued; /* for each norm row; it is set only if `has_rescued_rows` */
    bool has_rescued_rows;
} share;

/* The memory for the row values of a tile that is not channels-first. */
typedef struct row_values_storage {
    _Alignas(CACHE_LINE_BYTES) float squares[MAX_NORM_ROWS];
    float products[MAX_NORM_ROWS];
    float rstd[MAX_NORM_ROWS], minus_mean_g_xhat[MAX_NORM_ROWS];
    bool is_rescued[MAX_NORM_ROWS];
} row_values_storage;

INLINE void *in_scratch(const share *self, int64_t offset) {
    return (void *)(self->scratch + (uintptr_t)offset);
}

/* `storage` must last as long as the share. */
void begin_share(const cpu_plan *plan, int share_index, row_values_storage *storage, share *made);

/* Turns to these groups, and to the first of these rows. */
void begin_groups(share *self, int stack_index, range rows, range groups);

/* Prepares some columns of the scale of the share's current groups, if the plan has one. */
void prepare_scale_of_groups(const share *self, range columns);

/* What the stages read for the share's current groups: the prepared scale, or the weight. */
lines lines_of_scale(const share *self);

/* One group of the caller's weight, counted from the share's first. It is absent without affine. */
line weight_of_group(const share *self, int64_t group);

#endif
