/* RMSNorm as functions that write into your outputs. The rules in rmsnorm.h apply.
 *
 *   y = activation(x / sqrt(mean(x²) + eps) * factor * (weight + weight_offset) + bias)
 *
 * The mean is over a row, which consists of x's trailing dimensions, or of its channel axis. With
 * groups, each group of a row has its own mean. A gate's activation multiplies either that y, or x
 * before it is normalized. A gate with a factor, a bias, an activation or an exact sum is
 * RMS_ERROR_UNSUPPORTED.
 *
 * The weight, the bias and their gradients are each flat, with a row's elements, or have a shape
 * that NumPy broadcasts to x's, and that holds whole rows. For an x of [B, T, C] with a
 * normalized_rank of 1, that may be [C], [B, 1, C] or [B, T, C]. For an x of [B, C, H, W] with a
 * channel_axis of 1, it may be [C], [C, 1, 1] or [B, C, 1, 1]. A gradient has a row for each row of
 * its operand.
 *
 * All tensors are on one device, whose backend does the work. Each may have its own dtype and any
 * strides. A dtype or an option that the device lacks is RMS_ERROR_UNSUPPORTED.
 *
 * An output of x's shape may be exactly one of the inputs, which makes the call work in place. Any
 * other element that an output shares, with another tensor or with itself, is RMS_ERROR_ARGUMENT.
 *
 * Once a thread has made a call on a stream, repeating it neither allocates nor waits, unless its
 * scratch is too large to keep (see docs/reference/api.md). On the host, all threads take their
 * scratch from one pool, which may still grow while calls run side by side. */
#ifndef RMSNORM_FUNCTIONS_H
#define RMSNORM_FUNCTIONS_H

#include <string.h>

#include "tensor.h"

RMS_BEGIN_DECLS

#define RMS_DEFAULT_EPS 1e-6

/* Start from rms_forward_defaults, then set what you need. */
typedef struct rms_forward_args {
    uint32_t size;
    /* How many of x's trailing dimensions form a row. 0 means the rank of the weight, or else of
     * the bias, or else 1. Leave it at 0 with a channel axis. */
    int32_t normalized_rank;
    const rms_tensor *x;
    const rms_tensor *weight;   /* NULL for no weight */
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
    int64_t groups;         /* cuts a row into equal parts, each normalized by itself; 0 means 1 */
    const rms_tensor *bias; /* optional; is added after the weight */
    double factor;          /* multiplies before the weight; 0 means 1 */
    /* If this is not 0, a row is this one axis of x. It counts from the end if it is negative, and
     * that is the only way to name x's first axis: -3 for an image of [C, H, W]. */
    int32_t channel_axis;
    rms_statistic statistic;
    rms_output_activation activation;
    bool exact_sum;      /* normalizes x + residual as an f32, and rounds it only to store `sum` */
    uint8_t reserved[3]; /* 0 */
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
    rms_tensor *dweight;    /* optional */
    double eps;
    double weight_offset;
    bool accumulate;      /* adds to what dweight and dbias hold, instead of replacing it */
    void *stream;         /* need not be forward's */
    rms_buffer scratch;   /* optional, and need not be forward's */
    int64_t scratch_size; /* in bytes: at least what rms_backward_scratch_size gives */
    const rms_tensor *gate;
    rms_tensor *dgate; /* optional: gets the gradient of the gate */
    rms_gate_order gate_order;
    rms_activation gate_activation;
    int64_t groups;
    const rms_tensor *bias;
    rms_tensor *dbias; /* optional */
    double factor;
    int32_t channel_axis;
    rms_statistic statistic;
    rms_output_activation activation;
    uint8_t reserved[4]; /* 0 */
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
 * dweight, dbias and dgate must be given. */
RMS_EXPORT rms_status rms_backward(const rms_backward_args *args);

/* Checks a call without running it, and gives the bytes of scratch that it needs. Your
 * scratch may have any alignment, and must stay the call's alone until its work is done. The size
 * on `cpu` depends on the OpenMP threads at hand, so ask from where you will call. */
RMS_EXPORT rms_status rms_forward_scratch_size(const rms_forward_args *args, int64_t *bytes);
RMS_EXPORT rms_status rms_backward_scratch_size(const rms_backward_args *args, int64_t *bytes);

RMS_END_DECLS

#endif
