/* RMSNorm as functions that write into your outputs. The rules in rmsnorm.h apply.
 *
 *   y = x / sqrt(mean(x²) + eps) * (weight + weight_offset)
 *
 * The mean is over a row, which consists of x's trailing dimensions. With groups, each group of a
 * row has its own mean. A gate's activation multiplies either that y, or x before it is normalized.
 *
 * All tensors are on one device, whose backend does the work. Each may have its own dtype and any
 * strides. A dtype or an option that the device lacks is RMS_ERROR_UNSUPPORTED.
 *
 * An output of x's shape may be exactly one of the inputs, which makes the call work in place. Any
 * other element that an output shares, with another tensor or with itself, is RMS_ERROR_ARGUMENT.
 *
 * Once a thread has made a call on a stream, repeating it neither allocates nor waits, unless its
 * scratch is too large to keep (see docs/api.md). On the host, all threads take their scratch from
 * one pool, which may still grow while calls run side by side. */
#ifndef RMSNORM_FUNCTIONS_H
#define RMSNORM_FUNCTIONS_H

#include <string.h>

#include "tensor.h"

RMS_BEGIN_DECLS

#define RMS_DEFAULT_EPS 1e-6

/* Start from rms_forward_defaults, then set what you need. */
typedef struct rms_forward_args {
    uint32_t size;
    /* How many of x's trailing dimensions form a row. 0 means the weight's rank, or else 1. */
    int32_t normalized_rank;
    const rms_tensor *x;
    const rms_tensor *weight;   /* has a row's shape, or is flat; NULL for no affine step */
    rms_tensor *y;              /* has x's shape */
    const rms_tensor *residual; /* optional: the call then normalizes x + residual */
    rms_tensor *sum;            /* gets x + residual; give it with `residual`, and only then */
    double eps;                 /* finite and not negative */
    double weight_offset;       /* is added to the weight, and needs one; Gemma's is 1 */
    /* With f16 or bf16, the normalized value is rounded to that before the weight multiplies it, as
     * in Llama. With any other value, only y is rounded. */
    rms_dtype early_rounding;
    void *stream;
    rms_buffer scratch;   /* optional: your own scratch on the device, in place of the cached one */
    int64_t scratch_size; /* in bytes: at least what rms_forward_scratch_size gives */
    const rms_tensor *gate; /* optional; has x's shape */
    rms_gate_order gate_order;
    rms_activation gate_activation;
    int64_t groups; /* cuts a row into equal parts, each normalized by itself; 0 means 1 */
} rms_forward_args;

/* Start from rms_backward_defaults. A field without a comment is as in rms_forward_args, and must
 * have the value that it had there. The gradients treat every rounding as the identity. */
typedef struct rms_backward_args {
    uint32_t size;
    int32_t normalized_rank;
    const rms_tensor *x; /* forward's x or, if it had a residual, its `sum` */
    const rms_tensor *weight;
    const rms_tensor *dy;   /* the gradient of y */
    const rms_tensor *dsum; /* optional: the gradient that reaches `sum` directly, added to dx */
    rms_tensor *dx;         /* optional; with a residual, it is the gradient of both addends */
    rms_tensor *dweight;    /* optional; has a row's shape, or is flat */
    double eps;
    double weight_offset;
    bool accumulate;      /* adds to what dweight holds, instead of replacing it */
    void *stream;         /* need not be forward's */
    rms_buffer scratch;   /* optional, and need not be forward's */
    int64_t scratch_size; /* in bytes: at least what rms_backward_scratch_size gives */
    const rms_tensor *gate;
    rms_tensor *dgate; /* optional: gets the gradient of the gate */
    rms_gate_order gate_order;
    rms_activation gate_activation;
    int64_t groups;
} rms_backward_args;

static inline rms_forward_args rms_forward_defaults(const rms_tensor *x, const rms_tensor *weight,
                                                    rms_tensor *y) {
    rms_forward_args args;
    memset(&args, 0, sizeof args);
    args.size = sizeof args;
    args.eps = RMS_DEFAULT_EPS;
    args.x = x;
    args.weight = weight;
    args.y = y;
    return args;
}

static inline rms_backward_args rms_backward_defaults(const rms_tensor *x, const rms_tensor *weight,
                                                      const rms_tensor *dy, rms_tensor *dx,
                                                      rms_tensor *dweight) {
    rms_backward_args args;
    memset(&args, 0, sizeof args);
    args.size = sizeof args;
    args.eps = RMS_DEFAULT_EPS;
    args.x = x;
    args.weight = weight;
    args.dy = dy;
    args.dx = dx;
    args.dweight = dweight;
    return args;
}

RMS_EXPORT rms_status rms_forward(const rms_forward_args *args);

/* This computes each row's rstd again from x, so forward has nothing to save. At least one of dx,
 * dweight and dgate must be given. */
RMS_EXPORT rms_status rms_backward(const rms_backward_args *args);

/* Checks a call without running it, and gives the bytes of scratch that it needs. Your
 * scratch may have any alignment, and must stay the call's alone until its work is done. The size
 * on `cpu` depends on the OpenMP threads at hand, so ask from where you will call. */
RMS_EXPORT rms_status rms_forward_scratch_size(const rms_forward_args *args, int64_t *bytes);
RMS_EXPORT rms_status rms_backward_scratch_size(const rms_backward_args *args, int64_t *bytes);

RMS_END_DECLS

#endif
