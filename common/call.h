/* The one description of a call inside the product: a norm_call holds the operands by role, and the
 * options by name and in their own types.
 *
 * Each public function that makes a call only fills in a norm_call: see functions.c and args.c in
 * core/call. The core checks it, and converts it to the rms_call that a backend gets. The checkers
 * describe their calls with the same options. The struct and its accessors are generated from the
 * lists in <rmsnorm/options.h>, so a new operand or option needs no change here. */
#ifndef COMMON_CALL_H
#define COMMON_CALL_H

#include <rmsnorm/args.h>
#include <strings.h>

RMS_BEGIN_DECLS

/* --- Operands --- */

/* These loop over all roles, or over those of outputs. Both start after RMS_NO_ROLE. */
#define EACH_ROLE(r) for (rms_role r = RMS_X; (r) < RMS_ROLES; (r) = (rms_role)((r) + 1))
#define EACH_OUTPUT(r) for (rms_role r = next_output(RMS_X); (r) < RMS_ROLES; (r) = next_output(r))

static inline rms_role next_output(rms_role after) {
    int role = (int)after + 1;
    while (role < RMS_ROLES && !rms_roles[role].is_output) role++;
    return (rms_role)role;
}

static inline const char *role_name(rms_role role) { return rms_roles[role].field.name; }

static inline bool takes_role(rms_direction direction, rms_role role) {
    return rms_roles[role].field.in_args[direction];
}

/* Whether an operand may lack the axes that count x's rows, as the weight and dweight do. */
static inline bool is_broadcast(rms_role role) { return rms_roles[role].is_broadcast; }

/* Whether an operand is a reduced output: a sum over the axes that it lacks, as dweight is. Such an
 * output is computed in f32 or f64, is zero for an empty batch, and can be accumulated into. */
static inline bool is_reduced(rms_role role) {
    return rms_roles[role].is_output && is_broadcast(role);
}

/* --- Options --- */

/* Has a field for each row of RMS_OPTION_LIST, such as `double eps` and `int64_t groups`. They mean
 * what they do in <rmsnorm/functions.h>. Apart from eps, a field's default is 0. */
typedef struct call_options {
#define OPTION_FIELD(number, field, c_type, ...) c_type field;
    RMS_OPTION_LIST(OPTION_FIELD)
#undef OPTION_FIELD
} call_options;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name of a new variable */
#define EACH_OPTION(o) for (int o = 0; (o) < RMS_OPTIONS; (o)++)

static inline const char *option_name(int option) { return rms_options[option].field.name; }

static inline bool takes_option(rms_direction direction, int option) {
    return rms_options[option].field.in_args[direction];
}

/* These three reach a field by its option's number, for code that treats all options alike. The
 * field for RMS_AXIS is normalized_rank. A value that is set must be one that the field can hold.
 */
static inline double option_value(const call_options *options, int option) {
#define GET_FIELD(number, field, ...)                                                              \
    if (option == (number)) return (double)options->field;
    RMS_OPTION_LIST(GET_FIELD)
#undef GET_FIELD
    return 0;
}

static inline bool is_option_set(const call_options *options, int option) {
#define TEST_FIELD(number, field, ...)                                                             \
    if (option == (number)) return options->field != 0;
    RMS_OPTION_LIST(TEST_FIELD)
#undef TEST_FIELD
    return false;
}

static inline void set_option_value(call_options *options, int option, double value) {
#define SET_FIELD(number, field, c_type, ...)                                                      \
    if (option == (number)) options->field = (c_type)value;
    RMS_OPTION_LIST(SET_FIELD)
#undef SET_FIELD
}

/* Returns the value of an option's choice by its name, in either case, or else -1. */
static inline int choice_named(int option, const char *name) {
    for (int i = 0; name && rms_options[option].choices[i]; i++)
        if (strcasecmp(name, rms_options[option].choices[i]) == 0) return i;
    return -1;
}

static inline int64_t group_count(const call_options *options) {
    return options->groups ? options->groups : 1;
}

/* --- The call --- */

/* It may hold the operands and options of both directions. Running it uses only those that
 * `direction` takes. */
typedef struct norm_call {
    rms_direction direction;
    const rms_tensor *tensors[RMS_ROLES]; /* NULL for an operand that the call lacks */
    rms_dtype dtypes[RMS_ROLES];          /* for outputs that have no tensor yet */
    call_options options;
    void *stream;
    rms_buffer scratch; /* the caller's own, if its handle is not NULL */
    int64_t scratch_size;
} norm_call;

/* A set of x's axes, in which bit i stands for axis i. */
typedef uint32_t axis_set;

static inline bool has_axis(axis_set axes, int32_t axis) { return axes >> axis & 1; }

/* How a checked call's x falls into rows, and how the other operands line up with those. It numbers
 * x's axes as if the channel axis, if there is one, had been moved to the end. */
typedef struct call_shape {
    int32_t outer_rank;      /* x's leading axes, which count the rows */
    int32_t normalized_rank; /* x's other axes, which form one row */
    int32_t first_row_axis;  /* where those really start in x: at the channel axis, or outer_rank */
    int64_t rows, width;
    /* For each role, the leading axes of x that the operand is broadcast over. An input repeats
     * along them, and an output is summed over them. The weight, the bias and their gradients count
     * as broadcast over every axis on which they have a size of 1. */
    axis_set broadcast_axes[RMS_ROLES];
    /* The leading axes along which the weight, the bias or a gradient of theirs changes. */
    axis_set modulated_axes;
} call_shape;

static inline int32_t rank_of_x(const call_shape *shape) {
    return shape->outer_rank + shape->normalized_rank;
}

/* Which of x's real axes a call_shape means by this one. */
static inline int32_t real_axis(const call_shape *shape, int32_t axis) {
    if (axis >= shape->outer_rank) return shape->first_row_axis + axis - shape->outer_rank;
    return axis < shape->first_row_axis ? axis : axis + shape->normalized_rank;
}

/* The functions below are private exports of librmsnorm: see common/private_api.h. */

/* Converts a caller's rms_args, from any version, and back. */
RMS_EXPORT rms_status rms_call_from_args(const rms_args *args, norm_call *call);
RMS_EXPORT void rms_call_to_args(const norm_call *call, rms_args *args);

/* Does what rms_resolve documents, and also gives the call's shape. */
RMS_EXPORT rms_status rms_call_resolve(norm_call *call, call_shape *shape);

/* These do what rms_run and rms_scratch_size document. */
RMS_EXPORT rms_status rms_call_run(const norm_call *call);
RMS_EXPORT rms_status rms_call_scratch_size(const norm_call *call, int64_t *bytes);

RMS_END_DECLS

#endif
