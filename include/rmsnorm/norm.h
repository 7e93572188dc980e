/* The RMSNorm module. The rules in rmsnorm.h apply. Given a module of another class, a function
 * here returns RMS_ERROR_ARGUMENT. One that has no status returns NULL, a rank of 0, or NaN. */
#ifndef RMSNORM_NORM_H
#define RMSNORM_NORM_H

#include "module.h"

RMS_BEGIN_DECLS

/* Whether the normalized value is rounded before the weight, and to whose dtype. */
typedef enum rms_rounding {
    RMS_ROUND_ONCE = 0,
    RMS_ROUND_TO_INPUT = 1, /* Llama */
    RMS_ROUND_TO_WEIGHT = 2 /* T5 */
} rms_rounding;

/* The dtype that a model gives y where x and the weight differ. */
typedef enum rms_output_rule {
    RMS_OUTPUT_INPUT = 0,
    RMS_OUTPUT_WIDER = 1, /* Llama */
    RMS_OUTPUT_WEIGHT = 2 /* T5: the weight's if that has 16 bits, else the wider */
} rms_output_rule;

/* Whether a model's layer has a gate. A call may pass a gate even under RMS_GATE_NONE. */
typedef enum rms_gating {
    RMS_GATE_NONE = 0,
    RMS_GATE_OPTIONAL = 1, /* Mamba2 */
    RMS_GATE_REQUIRED = 2  /* Qwen3-Next: a call without one fails */
} rms_gating;

/* The details in which model families differ. docs/reference/models.md lists them. This may grow at
 * its end, so the macros that take one pass its size along. */
typedef struct rms_convention {
    double eps;
    double weight_offset;
    rms_rounding rounding;
    rms_output_rule output;
    rms_gate_order gate_order; /* these two count only in a call that has a gate */
    rms_activation gate_activation;
    int64_t groups; /* 0 means 1 */
    rms_gating gating;
    rms_statistic statistic;
    double factor; /* 0 means 1 */
    rms_output_activation activation;
    bool exact_sum;      /* counts only in a call that has a residual */
    uint8_t reserved[3]; /* 0 */
} rms_convention;

/* Returns the convention called "plain", "llama", "gemma", "t5", "mamba2" or "qwen3-next", with the
 * default eps and one group. Any other name gives NULL. */
RMS_EXPORT const rms_convention *rms_convention_named(const char *name);

/* These apply a convention to the dtypes of x and the weight. They return the `early_rounding` to
 * pass to rms_forward, and the dtype to make y in. With no weight, pass RMS_DTYPE_NONE. */
RMS_EXPORT rms_dtype rms_convention_early_rounding(const rms_convention *convention, rms_dtype x,
                                                   rms_dtype weight);
RMS_EXPORT rms_dtype rms_convention_output_dtype(const rms_convention *convention, rms_dtype x,
                                                 rms_dtype weight);

/* These make a norm with one parameter, "weight", which holds f32 ones and requires grad.
 * rms_norm_new uses an eps of 1e-6. */
RMS_EXPORT rms_status rms_norm_new(rms_device *device, rms_shape normalized_shape,
                                   rms_module **norm);
RMS_EXPORT rms_status rms_norm_with_eps(rms_device *device, rms_shape normalized_shape, double eps,
                                        rms_module **norm);
/* Makes a norm with no weight. */
RMS_EXPORT rms_status rms_norm_without_affine(rms_device *device, rms_shape normalized_shape,
                                              double eps, rms_module **norm);
/* Makes a norm whose weight has a shape and no memory. Whatever needs its values fails until
 * rms_norm_set_weight or rms_module_load_state_dict fills it. */
RMS_EXPORT rms_status rms_norm_placeholder(rms_device *device, rms_shape normalized_shape,
                                           double eps, rms_module **norm);

RMS_EXPORT rms_shape rms_norm_normalized_shape(const rms_module *norm);
RMS_EXPORT double rms_norm_eps(const rms_module *norm);
/* The weight, or NULL if there is none. What you write into it takes effect at the next forward. */
RMS_EXPORT rms_tensor *rms_norm_weight(const rms_module *norm);

/* Copies `weight`, from any device, and takes its dtype. It has the normalized shape, apart from
 * dimensions of size 1, or is flat with as many elements. The gradient stays. */
RMS_EXPORT rms_status rms_norm_set_weight(rms_module *norm, const rms_tensor *weight);

/* Gives a norm one more parameter, "bias", which holds f32 zeros and requires grad. The other two
 * functions do for that what those above do for the weight. */
RMS_EXPORT rms_status rms_norm_add_bias(rms_module *norm);
RMS_EXPORT rms_tensor *rms_norm_bias(const rms_module *norm);
RMS_EXPORT rms_status rms_norm_set_bias(rms_module *norm, const rms_tensor *bias);

/* Makes a norm whose normalized shape is [C] take those channels from this axis of x, and not from
 * the last. The axis is as in rms_forward_args, so 0 means none. */
RMS_EXPORT rms_status rms_norm_set_channel_axis(rms_module *norm, int32_t axis);
RMS_EXPORT int32_t rms_norm_channel_axis(const rms_module *norm);

/* Setting a convention leaves the weight as it is. Its `output` rule is only advice for making y,
 * since forward writes y in whichever dtype it has. If a norm has a weight_offset but no weight,
 * each call must bring one, through rms_norm_run. */
RMS_EXPORT const rms_convention *rms_norm_convention(const rms_module *norm);
RMS_EXPORT rms_status rms_norm_set_convention_sized(size_t size, rms_module *norm,
                                                    const rms_convention *convention);
#define rms_norm_set_convention(...)                                                               \
    rms_norm_set_convention_sized(sizeof(rms_convention), __VA_ARGS__)

/* rms_module_forward and rms_module_backward with a gate, which acts as the convention says. With a
 * NULL gate they are those functions. dx and dgate may each be NULL. */
RMS_EXPORT rms_status rms_norm_forward_gated(const rms_module *norm, const rms_tensor *x,
                                             const rms_tensor *gate, rms_tensor *y, void *stream);
RMS_EXPORT rms_status rms_norm_backward_gated(rms_module *norm, const rms_tensor *x,
                                              const rms_tensor *gate, const rms_tensor *dy,
                                              rms_tensor *dx, rms_tensor *dgate, void *stream);

RMS_END_DECLS

#endif
