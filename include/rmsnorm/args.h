/* Any call as data, for a program that passes calls on, such as a command or a language binding.
 * Such a program loops over two tables, rms_roles and rms_options, and so needs no change when the
 * library gains an operand or an option. The rules in rmsnorm.h apply. */
#ifndef RMSNORM_ARGS_H
#define RMSNORM_ARGS_H

#include "functions.h"
#include "norm.h"
#include "plugin.h"

RMS_BEGIN_DECLS

#define RMS_ENUMERATOR_OF(enumerator, ...) enumerator,

/* The part that a tensor plays in a call: RMS_X, RMS_WEIGHT and so on, as options.h lists them. */
typedef enum rms_role { RMS_NO_ROLE, RMS_OPERAND_LIST(RMS_ENUMERATOR_OF) RMS_ROLES } rms_role;

/* The options' numbers: RMS_EPS, RMS_AXIS and so on, as options.h lists them. */
enum { RMS_OPTION_LIST(RMS_ENUMERATOR_OF) RMS_OPTIONS };

#undef RMS_ENUMERATOR_OF

/* What an option's value means. In rms_args, every option is stored as a double. */
typedef enum rms_option_type {
    RMS_AS_NUMBER,
    RMS_AS_AXIS,     /* an axis of x, which may count from the end; NaN asks for the default */
    RMS_AS_DTYPE,    /* an rms_dtype */
    RMS_AS_BOOL,     /* 0 or 1 */
    RMS_AS_CHOICE,   /* an index into the option's `choices` */
    RMS_AS_COUNT,    /* a positive integer, where 0 means 1 */
    RMS_AS_ONE_AXIS, /* an axis of x, where 0 means none; so count x's first axis from the end */
    RMS_AS_FACTOR    /* a number, where 0 means 1 */
} rms_option_type;

/* What operands and options both have. */
typedef struct rms_field {
    const char *name;
    bool in_args[2]; /* for each rms_direction, whether a call in that direction takes it */
} rms_field;

typedef struct rms_role_info {
    rms_field field;
    bool is_output;
    bool is_required; /* in the directions that take it */
    /* It may lack any of the axes that count x's rows, as the weight does. Such an input is
     * repeated along them, and such an output is summed over them. Every other operand has x's
     * shape. */
    bool is_broadcast;
    rms_role needs;    /* a call that has this operand must have that one too */
    rms_role like;     /* for an output: the input whose shape it has, and usually its dtype */
    uint64_t feature;  /* what a device must declare to get this operand */
    const char *about; /* a description for people */
} rms_role_info;

typedef struct rms_option_info {
    rms_field field;
    rms_option_type type;
    rms_role needs;         /* the operand that a call must have if this option is not 0 */
    uint64_t feature;       /* what a device must declare if this option is not 0 */
    const char *about;      /* a description for people */
    const char *choices[4]; /* for RMS_AS_CHOICE: the name of each value, then NULL */
} rms_option_info;

/* clang-format off */
#define RMS_ROLE_INFO_OF(role, field, forward, backward, ...)                                      \
    {{#field, {forward, backward}}, __VA_ARGS__},
#define RMS_OPTION_INFO_OF(number, field, c_type, forward, backward, backend, name, type, needs,   \
                           feature, about, ...)                                                    \
    {{name, {forward, backward}}, type, needs, feature, about, {__VA_ARGS__}},

static const rms_role_info rms_roles[RMS_ROLES] = {
    {{"", {false, false}}, false, false, false, RMS_NO_ROLE, RMS_NO_ROLE, 0, ""}, /* RMS_NO_ROLE */
    RMS_OPERAND_LIST(RMS_ROLE_INFO_OF)
};
static const rms_option_info rms_options[RMS_OPTIONS] = {RMS_OPTION_LIST(RMS_OPTION_INFO_OF)};
/* clang-format on */

#undef RMS_ROLE_INFO_OF
#undef RMS_OPTION_INFO_OF

/* The arrays of rms_args leave room for later versions. */
#define RMS_MAX_ROLES 24
#define RMS_MAX_OPTIONS 24

/* Start from rms_args_defaults. The operands and options mean what they do in functions.h.
 * One rms_args may hold the operands of both directions. A call then checks all of their shapes,
 * and uses only those that its own direction takes. */
typedef struct rms_args {
    uint32_t size;
    rms_direction direction;
    const rms_tensor *tensors[RMS_MAX_ROLES]; /* by rms_role */
    rms_dtype dtypes[RMS_MAX_ROLES];          /* by rms_role; only rms_resolve uses these */
    double options[RMS_MAX_OPTIONS];          /* by number */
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

/* Sets the options and y's dtype to what a model with this convention uses for this x and weight.
 * Set the gate first, since a convention that requires a gate fails without one. */
#define rms_args_follow(...) rms_args_follow_sized(sizeof(rms_convention), __VA_ARGS__)
RMS_EXPORT rms_status rms_args_follow_sized(size_t size, rms_args *args,
                                            const rms_convention *convention);

/* Checks the options and the shapes of the tensors that are present, which may be on any devices,
 * and fills in the defaults. The channel axis, or else the axis, becomes negative, and `dtypes`
 * gets each tensor's dtype.
 * An output that these inputs yield, and that has neither a tensor nor a dtype yet, gets this one:
 *
 *   y, dx     x's
 *   dgate     the gate's
 *   sum       the wider of x's and the residual's
 *   dweight   f32, or f64 if x, the weight or dx is f64
 *   dbias     f32, or f64 if x, the bias or dx is f64 */
RMS_EXPORT rms_status rms_resolve(rms_args *args);

/* These do what rms_forward or rms_backward does, and give the size of the scratch for that. */
RMS_EXPORT rms_status rms_run(const rms_args *args);
RMS_EXPORT rms_status rms_scratch_size(const rms_args *args, int64_t *bytes);

/* Runs a call with an RMSNorm module's parameters, axes and convention, for operands that
 * rms_module_forward has no place for. It ignores the options in `args`. They may hold a weight or
 * a bias, and in backward its gradient, only if the module has none; that is how a norm is
 * modulated. Backward adds to the gradients of the module's parameters, and to a dweight or dbias
 * in `args`. */
RMS_EXPORT rms_status rms_norm_run(rms_module *norm, const rms_args *args);

RMS_END_DECLS

#endif
