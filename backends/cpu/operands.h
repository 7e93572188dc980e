/* The operands of the plain norm, which is what the kernels compute.
 *
 * The plain norm has no gate and no groups, and treats both directions alike: it sums over a row,
 * and then writes one output. plan.h says how a call's tensors map onto these operands. */
#ifndef CPU_OPERANDS_H
#define CPU_OPERANDS_H

#include <rmsnorm/plugin.h>

#include "inline.h"

typedef enum norm_operand {
    X,        /* what is normalized; with a residual, the place that the sum is read back from */
    ADDEND,   /* with a residual, one term of the sum */
    RESIDUAL, /* and the other term */
    SUM,      /* the caller's tensor for the sum; the same place as X unless the sum is streamed */
    DY,       /* present in backward, and only there */
    DSUM,     /* is added to dx */
    OUT,      /* y in forward, dx in backward */
    WEIGHTED, /* x_hat * scale, which backward stores if a gate's gradient needs it */
    WEIGHT    /* comes last, because it has a row for each group, not for each row of x */
} norm_operand;

enum { NORM_OPERANDS = WEIGHT + 1, PER_ROW_OPERANDS = WEIGHT };

/* The dtypes and options of a norm. Where the compiler knows these, it drops all other cases. */
typedef struct norm_format {
    rms_dtype dtype[NORM_OPERANDS]; /* RMS_DTYPE_NONE for an operand that is absent */
    rms_dtype early_rounding;
    bool adds_weight_offset;
    bool paired; /* bf16 operands are held in paired vectors: see vec/vec.h */
} norm_format;

INLINE bool has(const norm_format *format, norm_operand operand) {
    return format->dtype[operand] != RMS_DTYPE_NONE;
}

INLINE bool is_backward(const norm_format *format) { return has(format, DY); }

INLINE rms_dtype dtype_of(const rms_operand *tensor) {
    return tensor ? tensor->dtype : RMS_DTYPE_NONE;
}

#endif
