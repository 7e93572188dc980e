/* Any call as data, for a program that passes calls on, such as a command or a language binding.
 * The two tables here are the one list of operands and options. The rules in rmsnorm.h apply. */
#ifndef RMSNORM_ARGS_H
#define RMSNORM_ARGS_H

#include "functions.h"
#include "norm.h"
#include "plugin.h"

RMS_BEGIN_DECLS

/* The part that a tensor plays in a call. New roles and options go at the end. */
typedef enum rms_role {
    RMS_NO_ROLE,
    RMS_X,
    RMS_WEIGHT,
    RMS_RESIDUAL,
    RMS_DY,
    RMS_DSUM,
    RMS_Y,
    RMS_SUM,
    RMS_DX,
    RMS_DWEIGHT,
    RMS_GATE,
    RMS_DGATE,
    RMS_ROLES
} rms_role;

enum {
    RMS_EPS,
    RMS_AXIS,
    RMS_WEIGHT_OFFSET,
    RMS_EARLY_ROUNDING,
    RMS_ACCUMULATE,
    RMS_GATE_ORDER,
    RMS_GATE_ACTIVATION,
    RMS_GROUPS,
    RMS_OPTIONS
};

/* An operand has a value for each element of x, or for each column. */
typedef enum rms_extent { RMS_PER_ELEMENT, RMS_PER_COLUMN } rms_extent;
typedef enum rms_option_type {
    RMS_AS_NUMBER,
    RMS_AS_AXIS,
    RMS_AS_DTYPE,
    RMS_AS_BOOL,
    RMS_AS_CHOICE, /* an enum */
    RMS_AS_COUNT   /* an int64_t, where 0 means 1 */
} rms_option_type;

/* The name of an operand or an option, and its offset in each C struct, or 0 for none. */
typedef struct rms_field {
    const char *name;
    size_t in_args[2]; /* rms_forward_args and rms_backward_args, by rms_direction */
    size_t in_call;
} rms_field;

typedef struct rms_role_info {
    rms_field field;
    bool is_output, is_required;
    rms_extent extent;
    rms_role needs;   /* a call cannot have this without that */
    rms_role like;    /* the input whose shape an output has, and as a rule its dtype */
    uint64_t feature; /* that a device must declare */
    const char *flag; /* of the command: an input's file, or an output's dtype */
    const char *about;
} rms_role_info;

typedef struct rms_option_info {
    rms_field field;
    rms_option_type type;
    rms_role needs; /* this and `feature` hold where the option is not 0 */
    uint64_t feature;
    const char *flag, *about;
    const char *choices[4]; /* the name of each value, then NULL */
} rms_option_info;

/* clang-format off */
#define RMS_IN_FORWARD(f) {#f, {offsetof(rms_forward_args, f), 0}, offsetof(rms_call, f)}
#define RMS_IN_BACKWARD(f) {#f, {0, offsetof(rms_backward_args, f)}, offsetof(rms_call, f)}
#define RMS_OFFSETS(f) {offsetof(rms_forward_args, f), offsetof(rms_backward_args, f)}
#define RMS_IN_BOTH(f) {#f, RMS_OFFSETS(f), offsetof(rms_call, f)}

static const rms_role_info rms_roles[RMS_ROLES] = {
    /* field                   output required extent          needs         like */
    {{"", {0, 0}, 0},          false, false, RMS_PER_ELEMENT, RMS_NO_ROLE,  RMS_NO_ROLE, 0, NULL, NULL},
    {RMS_IN_BOTH(x),           false, true,  RMS_PER_ELEMENT, RMS_NO_ROLE,  RMS_NO_ROLE, 0, NULL, NULL},
    {RMS_IN_BOTH(weight),      false, false, RMS_PER_COLUMN,  RMS_NO_ROLE,  RMS_NO_ROLE,
     0, "weight", "The weight; with none, there is no affine step"},
    {RMS_IN_FORWARD(residual), false, false, RMS_PER_ELEMENT, RMS_SUM,      RMS_NO_ROLE,
     RMS_FEATURE_RESIDUAL, "residual", "Normalize the sum of X and this"},
    {RMS_IN_BACKWARD(dy),      false, true,  RMS_PER_ELEMENT, RMS_NO_ROLE,  RMS_NO_ROLE,
     0, "grad", "The gradient of y"},
    {RMS_IN_BACKWARD(dsum),    false, false, RMS_PER_ELEMENT, RMS_DX,       RMS_NO_ROLE,
     RMS_FEATURE_RESIDUAL, "grad-residual", "The gradient of the sum, which is added to dx"},
    {RMS_IN_FORWARD(y),        true,  true,  RMS_PER_ELEMENT, RMS_NO_ROLE,  RMS_X,
     0, "output-dtype", "Of y, or in backward of dx (default: X's)"},
    {RMS_IN_FORWARD(sum),      true,  false, RMS_PER_ELEMENT, RMS_RESIDUAL, RMS_RESIDUAL,
     RMS_FEATURE_RESIDUAL, "sum-dtype", "Of the sum (default: the wider of its addends)"},
    {RMS_IN_BACKWARD(dx),      true,  false, RMS_PER_ELEMENT, RMS_NO_ROLE,  RMS_X, 0, NULL, NULL},
    {RMS_IN_BACKWARD(dweight), true,  false, RMS_PER_COLUMN,  RMS_WEIGHT,   RMS_WEIGHT,
     0, "dweight-dtype", "Of dweight (default: f32, or f64 where X, the weight or dx is)"},
    {RMS_IN_BOTH(gate),        false, false, RMS_PER_ELEMENT, RMS_NO_ROLE,  RMS_NO_ROLE,
     RMS_FEATURE_GATE, "gate", "Multiply by the activation of this, which has X's shape"},
    {RMS_IN_BACKWARD(dgate),   true,  false, RMS_PER_ELEMENT, RMS_GATE,     RMS_GATE,
     RMS_FEATURE_GATE, "dgate-dtype", "Of dgate (default: the gate's)"},
};

static const rms_option_info rms_options[RMS_OPTIONS] = {
    {RMS_IN_BOTH(eps), RMS_AS_NUMBER, RMS_NO_ROLE,
     0, "eps", "Added to the mean square (default 1e-6)", {0}},
    {{"axis", RMS_OFFSETS(normalized_rank), 0}, RMS_AS_AXIS, RMS_NO_ROLE,
     0, "axis", "Normalize the dimensions from this one on (default: the weight's, else the last)",
     {0}},
    {RMS_IN_BOTH(weight_offset), RMS_AS_NUMBER, RMS_WEIGHT,
     RMS_FEATURE_WEIGHT_OFFSET, "weight-offset", "Scale by the weight plus this (default 0)", {0}},
    {RMS_IN_FORWARD(early_rounding), RMS_AS_DTYPE, RMS_NO_ROLE,
     RMS_FEATURE_EARLY_ROUNDING, "early-rounding", "Round to this before the weight", {0}},
    {RMS_IN_BACKWARD(accumulate), RMS_AS_BOOL, RMS_NO_ROLE, 0, NULL, NULL, {0}},
    {RMS_IN_BOTH(gate_order), RMS_AS_CHOICE, RMS_GATE,
     RMS_FEATURE_GATE, "gate-order", "Gate after the weight (the default), or before the norm",
     {"after", "before"}},
    {RMS_IN_BOTH(gate_activation), RMS_AS_CHOICE, RMS_GATE,
     RMS_FEATURE_GATE, "gate-activation", "The default is silu", {"silu", "sigmoid"}},
    {RMS_IN_BOTH(groups), RMS_AS_COUNT, RMS_NO_ROLE,
     RMS_FEATURE_GROUPS, "groups", "Normalize this many equal parts of a row apart", {0}},
};
/* clang-format on */

/* Whether an operand has x's rows, so that a piece of a call has a piece of it. */
static inline bool rms_has_rows(const rms_role_info *role) {
    switch (role->extent) {
    case RMS_PER_ELEMENT: return true;
    case RMS_PER_COLUMN: return false;
    }
    return false;
}

/* The value of the choice with this name, in either case, or -1. */
RMS_EXPORT int rms_choice_named(int option, const char *name);

#define RMS_MAX_ROLES 24
#define RMS_MAX_OPTIONS 24

/* Start from rms_args_defaults. It may describe both directions: a call checks all shapes, and
 * uses what its own direction has. The operands and options mean what they do in functions.h. */
typedef struct rms_args {
    uint32_t size;
    rms_direction direction;
    const rms_tensor *tensors[RMS_MAX_ROLES];
    rms_dtype dtypes[RMS_MAX_ROLES]; /* for rms_resolve */
    double options[RMS_MAX_OPTIONS]; /* the axis may count from the end, and is NaN by default */
    void *stream;
    rms_buffer scratch;
    int64_t scratch_size;
} rms_args;

static inline rms_args rms_args_defaults(void) {
    rms_args args;
    memset(&args, 0, sizeof args);
    args.size = sizeof args;
    args.options[RMS_EPS] = RMS_DEFAULT_EPS;
    args.options[RMS_AXIS] = __builtin_nan("");
    return args;
}

/* Sets the options and y's dtype as a model with this convention has them, for x and the weight.
 * Set the gate first: a convention that needs one fails without it. */
#define rms_args_follow(...) rms_args_follow_sized(sizeof(rms_convention), __VA_ARGS__)
RMS_EXPORT rms_status rms_args_follow_sized(size_t size, rms_args *args,
                                            const rms_convention *convention);

/* Checks the shapes of the tensors that are there, on any devices, and fills in the defaults. The
 * axis becomes negative. `dtypes` gets each tensor's, and one for each output that these inputs
 * yield, unless it has one: x's for y and dx, the gate's for dgate, the wider of its addends for
 * the sum, and f32 for dweight, or f64 where x, the weight or dx is. */
RMS_EXPORT rms_status rms_resolve(rms_args *args);

/* rms_forward or rms_backward, and the size of its scratch. */
RMS_EXPORT rms_status rms_run(const rms_args *args);
RMS_EXPORT rms_status rms_scratch_size(const rms_args *args, int64_t *bytes);

RMS_END_DECLS

#endif
