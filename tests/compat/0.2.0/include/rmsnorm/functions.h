/* RMSNorm on tensors, into your outputs. The rules in rmsnorm.h apply.
 *
 *   y = x / sqrt(mean(x²) + eps) * (weight + weight_offset)    over x's trailing dimensions
 *
 * A gate's activation multiplies that y, or else x first. With groups, each has its own mean.
 *
 * The tensors share one device, whose backend does the work, and may have any strides. Each has
 * its own dtype. An output of x's shape may be exactly one of the inputs. Any other element
 * that an output shares, with another tensor or with itself, is RMS_ERROR_ARGUMENT. A dtype or an
 * option that the device lacks is RMS_ERROR_UNSUPPORTED. Once a thread has made a call on a stream,
 * repeating it neither allocates nor waits, unless its scratch is too large to keep (docs/api.md).
 * On the host, threads pool their scratch, which may still grow while calls run side by side. */
#ifndef RMSNORM_FUNCTIONS_H
#define RMSNORM_FUNCTIONS_H

#include <string.h>

#include "tensor.h"

RMS_BEGIN_DECLS

#define RMS_DEFAULT_EPS 1e-6

/* Start from rms_forward_defaults, then set what you need. */
typedef struct rms_forward_args {
    uint32_t size;
    int32_t normalized_rank; /* how many trailing dimensions; 0 for the weight's rank, else 1 */
    const rms_tensor *x;
    const rms_tensor *weight; /* of those dimensions, or flat; NULL for without affine */
    rms_tensor *y;
    const rms_tensor *residual; /* with `sum`: stores x + residual there, and normalizes that */
    rms_tensor *sum;
    double eps;
    double weight_offset;     /* Gemma's is 1; needs a weight */
    rms_dtype early_rounding; /* f16 or bf16 rounds to it before the weight; others round once */
    void *stream;
    rms_buffer scratch;     /* your own scratch on the device, in place of the cached one */
    int64_t scratch_size;   /* in bytes: at least what rms_forward_scratch_size gives */
    const rms_tensor *gate; /* optional; of x's shape */
    rms_gate_order gate_order;
    rms_activation gate_activation;
    int64_t groups; /* equal parts of a row, each normalized by itself; 0 means 1 */
} rms_forward_args;

/* Start from rms_backward_defaults. Gradients treat every rounding as the identity. */
typedef struct rms_backward_args {
    uint32_t size;
    int32_t normalized_rank;
    const rms_tensor *x; /* forward's x or, with a residual, its `sum` */
    const rms_tensor *weight;
    const rms_tensor *dy;
    const rms_tensor *dsum; /* optional: the gradient that reaches `sum` directly, added to dx */
    rms_tensor *dx;         /* optional; with a residual, the gradient of both addends */
    rms_tensor *dweight;    /* optional; shaped as a weight may be */
    double eps;
    double weight_offset;
    bool accumulate; /* add to dweight's content */
    void *stream;
    rms_buffer scratch;
    int64_t scratch_size;
    const rms_tensor *gate;
    rms_tensor *dgate; /* optional */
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

/* Recomputes the row statistic from x, so forward saves nothing. Needs at least one output. */
RMS_EXPORT rms_status rms_backward(const rms_backward_args *args);

/* Checks a call without running it, and gives the bytes of scratch that it needs. Your
 * scratch may have any alignment, and must stay the call's alone until its work is done. The size
 * on `cpu` depends on the OpenMP threads at hand, so ask from where you will call. */
RMS_EXPORT rms_status rms_forward_scratch_size(const rms_forward_args *args, int64_t *bytes);
RMS_EXPORT rms_status rms_backward_scratch_size(const rms_backward_args *args, int64_t *bytes);

RMS_END_DECLS

#endif
