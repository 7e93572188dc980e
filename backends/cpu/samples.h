/* Cuts a modulated call into its samples, each of which is an ordinary call with one weight.
 *
 * Backward needs that, since it sums dweight and dbias for each sample. Forward needs it only where
 * the affine stage cannot take the call whole: with a gate, and in f64. */
#ifndef CPU_SAMPLES_H
#define CPU_SAMPLES_H

#include <rmsnorm/args.h>

#include "plan/plan.h"

typedef struct sample_call {
    rms_call call;
    rms_operand operands[RMS_ROLES]; /* the call points here */
} sample_call;

INLINE bool runs_by_samples(const rms_call *call) {
    return call->sample_rows < call->rows && (call->dy || call->gate || has_f64_operand(call));
}

/* Describes the first sample. `made` points into itself, so it must stay where it is. */
void describe_first_sample(const rms_call *whole, sample_call *made);

/* Moves the operands on to another sample. Nothing else changes, so a plan for it stays right. */
void go_to_sample(const rms_call *whole, int64_t index, sample_call *sample);

#endif
