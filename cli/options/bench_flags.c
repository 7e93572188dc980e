#include "cli/options/bench_flags.h"

#include <stdio.h>
#include <string.h>

#include "cli/options/names.h"
#include "cli/options/usage_error.h"
#include "common/call.h"
#include "common/shapes.h"

enum {
    KEY_SHAPE,
    KEY_DTYPE,
    KEY_FORWARD,
    KEY_BACKWARD,
    KEY_WEIGHT_DTYPE,
    KEY_ROUNDING,
    KEY_MODULATE,
    FIRST_ROLE_KEY,
    FIRST_OPTION_KEY = FIRST_ROLE_KEY + RMS_ROLES
};

/* In the order of modulation_flag. */
static const char *const modulations[] = {"sample", "token", NULL};

static const flag_info fixed_flags[] = {
    {"shape", KEY_SHAPE, VALUE_NUMBERS, "ROWSxWIDTH,...",
     .help = "Time these shapes of X (default: seven, from 1x4096 to 8192x4096, or two that suit "
             "--channel-axis or --modulate)"},
    {"dtype", KEY_DTYPE, VALUE_DTYPE_LIST, "T,...",
     .help = "Time these dtypes of X, out of f32, bf16, f16 and f64 (default: the first three)"},
    {"forward", KEY_FORWARD,
     .help = "Time the forward pass (default: each pass that the backend has)"},
    {"backward", KEY_BACKWARD, .help = "Time the backward pass"},
    {"weight-dtype", KEY_WEIGHT_DTYPE, VALUE_DTYPE, "T", .section = SECTION_MADE_UP_NORM,
     .help = "The dtype of the weight and the bias (default: X's)"},
    {"modulate", KEY_MODULATE, VALUE_CHOICE, .choices = modulations,
     .section = SECTION_MADE_UP_NORM,
     .help = "Give the weight and the bias a row for each sample (X's first dimension), or for "
             "each token (each row of X)"},
    {0},
};

/* Returns the first item of a list with commas, and moves the list on, to NULL after its last item.
 * An item that is too long to be valid is cut short, and ends in "...". */
static value_text take_item(const char **list) {
    value_text item;
    const size_t length = strcspn(*list, ","), room = sizeof item.text - sizeof "...";
    (void)snprintf(item.text, sizeof item.text, "%.*s%s", (int)(length < room ? length : room),
                   *list, length > room ? "..." : "");
    *list = (*list)[length] ? *list + length + 1 : NULL;
    return item;
}

static void add_shapes(bench_flags *flags, const char *list) {
    while (list) {
        if (flags->shape_count == MAX_BENCH_CHOICES)
            usage_error("--shape takes at most %d shapes", MAX_BENCH_CHOICES);
        flags->shapes[flags->shape_count++] = parse_shape(take_item(&list).text);
    }
}

static void add_dtypes(bench_flags *flags, const char *list) {
    while (list) {
        if (flags->dtype_count == MAX_BENCH_CHOICES)
            usage_error("--dtype takes at most %d dtypes", MAX_BENCH_CHOICES);
        flags->dtypes[flags->dtype_count++] = parse_dtype("dtype", take_item(&list).text);
    }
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

static void check_channel_axis(const bench_flags *flags) {
    for (int i = 0; i < flags->shape_count; i++) {
        const int32_t axis = row_axis(flags, flags->shapes[i]);
        if (axis < 0 || axis >= flags->shapes[i].rank)
            usage_error("--channel-axis is %g, but the shape %s has no such axis",
                        flags->options[RMS_CHANNEL_AXIS], SHAPE_TEXT(flags->shapes[i]));
    }
}

void finish_bench_flags(bench_flags *flags) {
    if (flags->shape_count == 0) add_shapes(flags, default_shapes(flags));
    if (flags->dtype_count == 0) add_dtypes(flags, "f32,bf16,f16");
    check_channel_axis(flags);
}

static void record_derived_flag(bench_flags *flags, int key, const char *text) {
    if (key < FIRST_OPTION_KEY) {
        flags->operand_features |= rms_roles[key - FIRST_ROLE_KEY].feature;
    } else {
        const int option = key - FIRST_OPTION_KEY;
        flags->options[option] = parse_option_value(option, text);
        flags->has_channel_axis |= option == RMS_CHANNEL_AXIS;
        flags->operand_features |= rms_roles[rms_options[option].needs].feature;
    }
}

void record_bench_flag(void *input, const flag_info *flag, const char *text) {
    bench_flags *flags = input;
    switch (flag->key) {
    case KEY_SHAPE: add_shapes(flags, text); break;
    case KEY_DTYPE: add_dtypes(flags, text); break;
    case KEY_FORWARD: flags->times_direction[RMS_FORWARD] = true; break;
    case KEY_BACKWARD: flags->times_direction[RMS_BACKWARD] = true; break;
    case KEY_WEIGHT_DTYPE: flags->weight_dtype = parse_dtype(flag->name, text); break;
    case KEY_ROUNDING: flags->rounding = parse_rounding(flag, text); break;
    case KEY_MODULATE:
        flags->modulation = (modulation_flag)(MODULATE_SAMPLE + parse_choice(flag, text));
        break;
    default: record_derived_flag(flags, flag->key, text);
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

void add_bench_flags(flag_list *list) {
    add_flags(list, fixed_flags);
    EACH_ROLE (r) {
        if (has_role_flag(r)) add_flag(list, made_up_input_flag(r, FIRST_ROLE_KEY + (int)r));
    }
    EACH_OPTION (o) {
        if (has_option_flag(o)) add_flag(list, made_up_option_flag(o, FIRST_OPTION_KEY + o));
    }
    add_flag(list, describe_rounding(KEY_ROUNDING, SECTION_MADE_UP_NORM));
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
