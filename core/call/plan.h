/* A plan says how a lowered call reaches its backend, and how much scratch that takes.
 *
 * Usually the backend is called once. The core makes up for what a simple backend lacks, and keeps
 * the bits the same:
 *
 *   no without_affine slot         it passes a weight of ones
 *   no RMS_FEATURE_GROUPS          it makes one call for each group
 *   no RMS_FEATURE_CHANNELS_FIRST  it packs such operands
 *   no RMS_FEATURE_MODULATION      it goes through the rows in pieces, each within one sample
 *   a large packing                it does so too, so that the scratch stays bounded
 *
 * The scratch holds the backend's own part first, then the weight of ones, then the packed copies.
 */
#ifndef CORE_CALL_PLAN_H
#define CORE_CALL_PLAN_H

#include "core/call/lower.h"
#include "core/call/samples.h"

typedef struct call_plan {
    rms_status (*slot)(void *state, const rms_call *call, rms_error *error);
    rms_operand ones;        /* the weight of ones, if the rms_call points here */
    int64_t calls_per_piece; /* 1, or the number of groups */
    int64_t piece_rows;      /* the most rows in a piece; all of them if there is only one piece */
    row_runs runs;           /* its in_call is set only if the call is modulated */
    int64_t backend_bytes, ones_bytes, packed_bytes;
} call_plan;

/* If the call is one piece, the rms_call is then complete but for the buffers in the scratch. The
 * plan of an empty batch says only that it needs no scratch. */
rms_status plan_call(lowered_call *lowered, call_plan *plan);

/* Narrows the lowered call to the piece that starts at this row. */
rms_status plan_piece(lowered_call *lowered, call_plan *plan, int64_t first_row);

static inline int64_t plan_scratch_bytes(const call_plan *plan) {
    return plan->backend_bytes + plan->ones_bytes + plan->packed_bytes;
}

/* An rms_call on the columns of one group, with the operands that it points to. */
typedef struct group_call {
    rms_call call;
    rms_operand operands[RMS_ROLES];
} group_call;

void plan_group(const lowered_call *lowered, const call_plan *plan, int64_t group,
                group_call *part);

#endif
