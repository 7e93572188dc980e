/* What a call can ask for: its operands, its options, and the features that a device must declare
 * to get them. types.h includes this file, and every value in it is part of the ABI.
 *
 * The two lists below are the only place that enumerates operands and options. The library, the
 * command and the Python package all derive their handling of a call from them. To read them from a
 * program, use the tables that args.h makes of them. New rows go at the end. */
#ifndef RMSNORM_OPTIONS_H
#define RMSNORM_OPTIONS_H

/* What a device can compute. A call that needs anything else never reaches its backend. */
enum {
    RMS_FEATURE_F32 = 1 << 0,
    RMS_FEATURE_F16 = 1 << 1,
    RMS_FEATURE_BF16 = 1 << 2,
    RMS_FEATURE_F64 = 1 << 3,
    RMS_FEATURE_MIXED_DTYPES = 1 << 4, /* dtypes that differ, but for dweight's and dbias's */
    RMS_FEATURE_EARLY_ROUNDING = 1 << 5,
    RMS_FEATURE_WEIGHT_OFFSET = 1 << 6,
    RMS_FEATURE_RESIDUAL = 1 << 7, /* residual and sum in forward, dsum in backward */
    RMS_FEATURE_GATE = 1 << 8,     /* gate and dgate, in both orders and with both activations */
    RMS_FEATURE_BIAS = 1 << 10,    /* bias and dbias */
    RMS_FEATURE_L2 = 1 << 11,      /* both L2 statistics */
    RMS_FEATURE_FACTOR = 1 << 12,
    RMS_FEATURE_ACTIVATION = 1 << 13,

    /* A device that lacks one of these still serves such a call, with the same bits. */
    RMS_FEATURE_GROUPS = 1 << 9,          /* the core makes a call for each group */
    RMS_FEATURE_CHANNELS_FIRST = 1 << 14, /* the core packs such operands */
    RMS_FEATURE_MODULATION = 1 << 15,     /* the core makes a call for each sample */
    RMS_FEATURE_EXACT_SUM = 1 << 16,      /* the core asks for an f32 sum, and converts it */

    /* The core sets this one itself, if the backend has a backward slot. */
    RMS_FEATURE_BACKWARD = 1 << 17
};

/* What reports call the features, in the order of their bits. */
#define RMS_FEATURE_NAMES                                                                          \
    "f32", "f16", "bf16", "f64", "mixed-dtypes", "early-rounding", "weight-offset", "residual",    \
        "gate", "groups", "bias", "l2", "factor", "activation", "channels-first", "modulation",    \
        "exact-sum", "backward"

/* The gate's activation multiplies either the weighted result, or x before it is normalized. */
typedef enum rms_gate_order { RMS_GATE_AFTER, RMS_GATE_BEFORE } rms_gate_order;

/* The gate's activation. The two short names get a warning from the compiler, since they look like
 * values for the option `activation`, where RMS_SILU would mean none. */
#define RMS_RENAMED(advice) __attribute__((deprecated(advice)))
typedef enum rms_activation {
    RMS_GATE_SILU,
    RMS_GATE_SIGMOID,
    RMS_SILU RMS_RENAMED("write RMS_GATE_SILU for a gate, or else RMS_ACTIVATION_SILU") = 0,
    RMS_SIGMOID RMS_RENAMED("write RMS_GATE_SIGMOID; only a gate can be a sigmoid") = 1
} rms_activation;
#undef RMS_RENAMED

/* What x is divided by. */
typedef enum rms_statistic {
    RMS_STATISTIC_RMS,       /* sqrt(mean(x²) + eps) */
    RMS_STATISTIC_L2,        /* sqrt(sum(x²) + eps) */
    RMS_STATISTIC_L2_CLAMPED /* max(sqrt(sum(x²)), eps) */
} rms_statistic;

/* The function that is applied last, to give y. */
typedef enum rms_output_activation {
    RMS_ACTIVATION_NONE,
    RMS_ACTIVATION_SILU
} rms_output_activation;

/* clang-format off */

/* One row for each operand. `field` is its name, which the structs of functions.h and plugin.h use
 * too. `forward` and `backward` are 1 where that direction takes it. rms_role_info, in args.h,
 * explains the other columns. */
#define RMS_OPERAND_LIST(ROW)                                                                      \
    /*  role          field     forward  output  broadcast                                     */ \
    /*                             backward required    needs         like          feature    */ \
    ROW(RMS_X,        x,        1, 1,    0, 1,   0,     RMS_NO_ROLE,  RMS_NO_ROLE,  0,             \
        "The tensor to normalize")                                                                 \
    ROW(RMS_WEIGHT,   weight,   1, 1,    0, 0,   1,     RMS_NO_ROLE,  RMS_NO_ROLE,  0,             \
        "Multiplies each column; without it, there is no affine step")                             \
    ROW(RMS_RESIDUAL, residual, 1, 0,    0, 0,   0,     RMS_SUM,      RMS_NO_ROLE,                 \
        RMS_FEATURE_RESIDUAL, "Is added to x, and their sum is normalized")                        \
    ROW(RMS_DY,       dy,       0, 1,    0, 1,   0,     RMS_NO_ROLE,  RMS_NO_ROLE,  0,             \
        "The gradient of y")                                                                       \
    ROW(RMS_DSUM,     dsum,     0, 1,    0, 0,   0,     RMS_DX,       RMS_NO_ROLE,                 \
        RMS_FEATURE_RESIDUAL, "The gradient of the sum, which is added to dx")                     \
    ROW(RMS_Y,        y,        1, 0,    1, 1,   0,     RMS_NO_ROLE,  RMS_X,        0,             \
        "The normalized tensor")                                                                   \
    ROW(RMS_SUM,      sum,      1, 0,    1, 0,   0,     RMS_RESIDUAL, RMS_RESIDUAL,                \
        RMS_FEATURE_RESIDUAL, "The sum of x and the residual")                                     \
    ROW(RMS_DX,       dx,       0, 1,    1, 0,   0,     RMS_NO_ROLE,  RMS_X,        0,             \
        "The gradient of x")                                                                       \
    ROW(RMS_DWEIGHT,  dweight,  0, 1,    1, 0,   1,     RMS_WEIGHT,   RMS_WEIGHT,   0,             \
        "The gradient of the weight")                                                              \
    ROW(RMS_GATE,     gate,     1, 1,    0, 0,   0,     RMS_NO_ROLE,  RMS_NO_ROLE,                 \
        RMS_FEATURE_GATE, "Has x's shape, and its activation multiplies the result")               \
    ROW(RMS_DGATE,    dgate,    0, 1,    1, 0,   0,     RMS_GATE,     RMS_GATE,                    \
        RMS_FEATURE_GATE, "The gradient of the gate")                                              \
    ROW(RMS_BIAS,     bias,     1, 1,    0, 0,   1,     RMS_NO_ROLE,  RMS_NO_ROLE,                 \
        RMS_FEATURE_BIAS, "Is added to each column, after the weight")                             \
    ROW(RMS_DBIAS,    dbias,    0, 1,    1, 0,   1,     RMS_BIAS,     RMS_BIAS,                    \
        RMS_FEATURE_BIAS, "The gradient of the bias")

/* One row for each option. `field` and `C type` are as in the structs of functions.h. `forward` and
 * `backward` are 1 where that direction takes it, and `backend` is 1 if rms_call passes it on.
 * rms_option_info, in args.h, explains the other columns. Every default but that of eps is 0. */
#define RMS_OPTION_LIST(ROW)                                                                       \
    /*  number               field            C type          forward  backward  backend       */ \
    /*  name                 type             needs           feature                          */ \
    /*  description, then the names of its choices                                             */ \
    ROW(RMS_EPS,             eps,             double,         1,       1,        1,                \
        "eps",               RMS_AS_NUMBER,   RMS_NO_ROLE,    0,                                   \
        "Is added to the mean square (default 1e-6)", NULL)                                        \
    ROW(RMS_AXIS,            normalized_rank, int32_t,        1,       1,        0,                \
        "axis",              RMS_AS_AXIS,     RMS_NO_ROLE,    0,                                   \
        "The first dimension to normalize (default: as many as the weight has, or else the last)", \
        NULL)                                                                                      \
    ROW(RMS_WEIGHT_OFFSET,   weight_offset,   double,         1,       1,        1,                \
        "weight_offset",     RMS_AS_NUMBER,   RMS_WEIGHT,     RMS_FEATURE_WEIGHT_OFFSET,           \
        "Is added to the weight (default 0)", NULL)                                                \
    ROW(RMS_EARLY_ROUNDING,  early_rounding,  rms_dtype,      1,       0,        1,                \
        "early_rounding",    RMS_AS_DTYPE,    RMS_NO_ROLE,    RMS_FEATURE_EARLY_ROUNDING,          \
        "Rounds the normalized value to this dtype before the weight multiplies it", NULL)         \
    ROW(RMS_ACCUMULATE,      accumulate,      bool,           0,       1,        1,                \
        "accumulate",        RMS_AS_BOOL,     RMS_NO_ROLE,    0,                                   \
        "Adds to what dweight and dbias hold", NULL)                                               \
    ROW(RMS_GATE_ORDER,      gate_order,      rms_gate_order, 1,       1,        1,                \
        "gate_order",        RMS_AS_CHOICE,   RMS_GATE,       RMS_FEATURE_GATE,                    \
        "Applies the gate after the weight (the default), or before the norm", "after", "before")  \
    ROW(RMS_GATE_ACTIVATION, gate_activation, rms_activation, 1,       1,        1,                \
        "gate_activation",   RMS_AS_CHOICE,   RMS_GATE,       RMS_FEATURE_GATE,                    \
        "The gate's activation function (default silu)", "silu", "sigmoid")                        \
    ROW(RMS_GROUPS,          groups,          int64_t,        1,       1,        1,                \
        "groups",            RMS_AS_COUNT,    RMS_NO_ROLE,    RMS_FEATURE_GROUPS,                  \
        "Cuts a row into this many equal parts, and normalizes each by itself (default 1)", NULL) \
    ROW(RMS_CHANNEL_AXIS,    channel_axis,    int32_t,        1,       1,        0,                \
        "channel_axis",      RMS_AS_ONE_AXIS, RMS_NO_ROLE,    0,                                   \
        "Normalizes over this one dimension, such as an image's channels", NULL)                   \
    ROW(RMS_STATISTIC,       statistic,       rms_statistic,  1,       1,        1,                \
        "statistic",         RMS_AS_CHOICE,   RMS_NO_ROLE,    RMS_FEATURE_L2,                      \
        "Divides by the root mean square (the default), by sqrt(sum of squares + eps), or by "     \
        "max(L2 norm, eps)", "rms", "l2", "l2-clamped")                                            \
    ROW(RMS_FACTOR,          factor,          double,         1,       1,        1,                \
        "factor",            RMS_AS_FACTOR,   RMS_NO_ROLE,    RMS_FEATURE_FACTOR,                  \
        "Multiplies the normalized value, before the weight does (default 1)", NULL)               \
    ROW(RMS_ACTIVATION,      activation,      rms_output_activation, 1, 1,       1,                \
        "activation",        RMS_AS_CHOICE,   RMS_NO_ROLE,    RMS_FEATURE_ACTIVATION,              \
        "The function that is applied last (default none)", "none", "silu")                        \
    ROW(RMS_EXACT_SUM,       exact_sum,       bool,           1,       0,        1,                \
        "exact_sum",         RMS_AS_BOOL,     RMS_RESIDUAL,   RMS_FEATURE_EXACT_SUM,               \
        "Normalizes the f32 sum of x and the residual, and rounds it only to store it", NULL)

/* clang-format on */

#endif
