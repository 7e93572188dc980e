#include "cli/options/bench_flags.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "cli/options/groups.h"
#include "cli/options/names.h"
#include "common/call.h"
#include "common/shapes.h"

enum {
    KEY_SHAPE = FIRST_LONG_KEY,
    KEY_DTYPE,
    KEY_FORWARD,
    KEY_BACKWARD,
    KEY_WEIGHT_DTYPE,
    KEY_ROUNDING,
    KEY_MODULATE,
    FIRST_ROLE_KEY,
    FIRST_OPTION_KEY = FIRST_ROLE_KEY + RMS_ROLES,
    END_OF_KEYS = FIRST_OPTION_KEY + RMS_OPTIONS
};

static const struct argp_option fixed_flags[] = {
    {"shape", KEY_SHAPE, "ROWSxWIDTH,...",
     .doc = "Default: seven, from 1x4096 to 8192x4096, or a few that suit --channel-axis or "
            "--modulate"},
    {"dtype", KEY_DTYPE, "T,...", .doc = "Default: f32,bf16,f16"},
    {"forward", KEY_FORWARD, .doc = "Time forward. Default: both directions"},
    {"backward", KEY_BACKWARD, .doc = "Time backward"},
    {.doc = "The norm (an option of an input also adds that input):", .group = NORM_GROUP},
    {"weight-dtype", KEY_WEIGHT_DTYPE, "T", .doc = "Of the weight and the bias (default: x's)"},
    {"rounding", KEY_ROUNDING, "WHEN",
     .doc = "once (the default), or also before-weight, to x's dtype"},
    {"modulate", KEY_MODULATE, "sample|token",
     .doc = "Give the weight and the bias a row for each index of x's first dimension, or for each "
            "of its rows"},
};
enum { FIXED_FLAG_COUNT = sizeof fixed_flags / sizeof *fixed_flags };

static void add_shapes(const struct argp_state *state, char *list) {
    bench_flags *flags = state->input;
    while (list) {
        if (flags->shape_count == MAX_BENCH_CHOICES)
            usage_error(state, "--shape takes at most %d shapes", MAX_BENCH_CHOICES);
        flags->shapes[flags->shape_count++] = parse_shape(state, strsep(&list, ","));
    }
}

static void add_dtypes(const struct argp_state *state, char *list) {
    bench_flags *flags = state->input;
    while (list) {
        if (flags->dtype_count == MAX_BENCH_CHOICES)
            usage_error(state, "--dtype takes at most %d dtypes", MAX_BENCH_CHOICES);
        flags->dtypes[flags->dtype_count++] = parse_dtype(state, "dtype", strsep(&list, ","));
    }
}

static modulation_flag parse_modulation(const struct argp_state *state, const char *text) {
    if (strcasecmp(text, "sample") == 0) return MODULATE_SAMPLE;
    if (strcasecmp(text, "token") == 0) return MODULATE_TOKEN;
    usage_error(state, "--modulate takes sample or token, not '%s'", text);
}

/* Those of a video VAE, of a diffusion transformer, or of language models. */
static const char *default_shapes(const bench_flags *flags) {
    if (flags->has_channel_axis) return "1x384x1x60x104,1x96x4x96x96";
    if (flags->modulation) return "2x1024x2048,2x4096x3072";
    return "1x4096,32x4096,320x256,512x576,512x4096,65536x128,8192x4096";
}

/* The axis of x that is normalized, counted from the front. */
static int32_t row_axis(const bench_flags *flags, rms_shape x) {
    const int32_t axis = flags->has_channel_axis ? (int32_t)flags->options[RMS_CHANNEL_AXIS] : -1;
    return axis < 0 ? axis + x.rank : axis;
}

static void check_channel_axis(const struct argp_state *state) {
    const bench_flags *flags = state->input;
    for (int i = 0; i < flags->shape_count; i++) {
        const int32_t axis = row_axis(flags, flags->shapes[i]);
        if (axis < 0 || axis >= flags->shapes[i].rank)
            usage_error(state, "--channel-axis is %g, but the shape %s has no such axis",
                        flags->options[RMS_CHANNEL_AXIS], SHAPE_TEXT(flags->shapes[i]));
    }
}

static void fill_in_defaults(const struct argp_state *state) {
    bench_flags *flags = state->input;
    char shapes[128], dtypes[] = "f32,bf16,f16";
    (void)snprintf(shapes, sizeof shapes, "%s", default_shapes(flags));
    if (flags->shape_count == 0) add_shapes(state, shapes);
    if (flags->dtype_count == 0) add_dtypes(state, dtypes);
}

static error_t parse_derived_flag(int key, const char *text, const struct argp_state *state) {
    bench_flags *flags = state->input;
    if (key < FIRST_ROLE_KEY || key >= END_OF_KEYS) return ARGP_ERR_UNKNOWN;
    if (key < FIRST_OPTION_KEY) {
        flags->operand_features |= rms_roles[key - FIRST_ROLE_KEY].feature;
    } else {
        const int option = key - FIRST_OPTION_KEY;
        flags->options[option] = parse_option_value(state, option, text);
        flags->has_channel_axis |= option == RMS_CHANNEL_AXIS;
        flags->operand_features |= rms_roles[rms_options[option].needs].feature;
    }
    return 0;
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    bench_flags *flags = state->input;
    switch (key) {
    case KEY_SHAPE: add_shapes(state, text); return 0;
    case KEY_DTYPE: add_dtypes(state, text); return 0;
    case KEY_FORWARD: flags->times_direction[RMS_FORWARD] = true; return 0;
    case KEY_BACKWARD: flags->times_direction[RMS_BACKWARD] = true; return 0;
    case KEY_WEIGHT_DTYPE: flags->weight_dtype = parse_dtype(state, "weight-dtype", text); return 0;
    case KEY_ROUNDING: flags->rounding = parse_rounding(state, text); return 0;
    case KEY_MODULATE: flags->modulation = parse_modulation(state, text); return 0;
    case ARGP_KEY_END:
        fill_in_defaults(state);
        check_channel_axis(state);
        return 0;
    default: return parse_derived_flag(key, text, state);
    }
}

/* Only the optional inputs of forward have a flag. Each flag also adds the other operands that need
 * the same feature: --gate adds dgate to backward, for example. */
static bool has_role_flag(rms_role role) {
    return rms_roles[role].feature && !rms_roles[role].is_output && takes_role(RMS_FORWARD, role);
}

/* early_rounding names a dtype, but one run times several dtypes. So it has no flag here, and
 * --rounding sets it to each call's own dtype. */
static bool has_option_flag(int option) {
    if (option == RMS_CHANNEL_AXIS) return true;
    return rms_options[option].feature && option_flag(option).name && option != RMS_EARLY_ROUNDING;
}

struct argp bench_flags_parser(void) {
    /* argp ends the list at the first entry of zeros. */
    static struct argp_option list[FIXED_FLAG_COUNT + RMS_ROLES + RMS_OPTIONS + 1];
    memcpy(list, fixed_flags, sizeof fixed_flags);
    int count = FIXED_FLAG_COUNT;
    EACH_ROLE (r) {
        if (!has_role_flag(r)) continue;
        list[count++] = (struct argp_option){.name = role_flag(r).name,
                                             .key = FIRST_ROLE_KEY + (int)r,
                                             .doc = "Give the calls this input"};
    }
    EACH_OPTION (o) {
        if (!has_option_flag(o)) continue;
        const flag_info flag = option_flag(o);
        list[count++] = (struct argp_option){.name = flag.name,
                                             .key = FIRST_OPTION_KEY + o,
                                             .arg = flag.value_name,
                                             .doc = flag.help};
    }
    return (struct argp){.options = list, .parser = parse_flag};
}

static rms_dtype operand_dtype(const bench_flags *flags, rms_role role, rms_dtype x_dtype) {
    if (rms_roles[role].feature & ~flags->operand_features) return RMS_DTYPE_NONE;
    if (is_reduced(role)) return RMS_F32;
    return is_broadcast(role) && flags->weight_dtype ? flags->weight_dtype : x_dtype;
}

rms_args bench_call(const bench_flags *flags, rms_shape x, rms_dtype dtype,
                    rms_direction direction) {
    rms_args call = rms_args_defaults();
    call.direction = direction;
    EACH_ROLE (r) call.dtypes[r] = operand_dtype(flags, r, dtype);
    EACH_OPTION (o) {
        if (has_option_flag(o) && takes_option(direction, o)) call.options[o] = flags->options[o];
    }
    call.options[flags->has_channel_axis ? RMS_CHANNEL_AXIS : RMS_AXIS] =
        row_axis(flags, x) - x.rank;
    if (flags->rounding == ROUNDING_BEFORE_WEIGHT) call.options[RMS_EARLY_ROUNDING] = dtype;
    return call;
}

rms_shape bench_weight_shape(const bench_flags *flags, rms_shape x) {
    const int32_t row = row_axis(flags, x);
    if (flags->modulation == MODULATE_NOTHING) return RMS_SHAPE(x.dims[row]);
    for (int32_t axis = 1; flags->modulation == MODULATE_SAMPLE && axis < x.rank; axis++) {
        if (axis != row) x.dims[axis] = 1;
    }
    return x;
}
