#include "cli/report/reproduction.h"

#include <float.h>
#include <math.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/options/names.h"
#include "cli/report/json.h"
#include "cli/report/text.h"
#include "common/call.h"

/* Where the words go: into a JSON array, or else to stdout. */
typedef struct word_sink {
    bool is_json;
    json_t *array;
} word_sink;

static void add_word(word_sink *sink, const char *word) {
    if (sink->is_json) {
        add_to_array(&sink->array, text_json(word));
    } else {
        putchar(' ');
        write_shell_word(stdout, word);
    }
}

/* `value` is NULL for a flag that takes none. */
static void add_flag_words(word_sink *sink, const char *name, const char *value) {
    char word[128];
    (void)snprintf(word, sizeof word, "--%s", name);
    add_word(sink, word);
    if (value) add_word(sink, value);
}

/* Uses the fewest digits that read back as the same double, starting from printf's usual 6. */
static void add_number(word_sink *sink, const char *flag, double value) {
    char text[32];
    for (int digits = 6; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    add_flag_words(sink, flag, text);
}

/* An explanation may leave out an operand that the user gave, as when an engine ignores it. */
static bool uses_operand(const reproduction *source, rms_role role) {
    return source->explanation->dtypes[role] != RMS_DTYPE_NONE;
}

static bool uses_model(const reproduction *source) {
    return source->line->call.model && uses_operand(source, RMS_WEIGHT);
}

static bool is_backward(const reproduction *source) {
    return source->line->call.files[RMS_DY] != NULL;
}

static void add_files(word_sink *sink, const reproduction *source) {
    const call_flags *given = &source->line->call;
    if (uses_model(source)) {
        add_flag_words(sink, "model", given->model);
        add_flag_words(sink, "layer", given->layer);
    }
    EACH_ROLE (r) {
        if (r != RMS_X && given->files[r] && uses_operand(source, r))
            add_flag_words(sink, role_flag(r).name, given->files[r]);
    }
    const raw_flags *raw = &source->line->raw;
    for (int i = 0; i < raw->dtype_count; i++) add_flag_words(sink, "raw-dtype", raw->dtypes[i]);
    for (int i = 0; i < raw->shape_count; i++)
        add_flag_words(sink, "raw-shape", raw->shape_texts[i]);
}

/* Without --axis, a row has as many dimensions as the weight, or else the bias, or else one. */
static int32_t default_axis(const reproduction *source) {
    const rms_role role = uses_operand(source, RMS_WEIGHT) ? RMS_WEIGHT : RMS_BIAS;
    const rms_tensor *affine = uses_operand(source, role) ? source->stated->tensors[role] : NULL;
    return affine ? -rms_tensor_shape(affine).rank : -1;
}

static bool needs_option_flag(const reproduction *source, int option) {
    const call_flags *given = &source->line->call;
    const rms_role operand = rms_options[option].needs;
    if (!option_flag(option).name || (operand && !uses_operand(source, operand))) return false;
    if (given->option_given[option] || (option == RMS_EARLY_ROUNDING && given->rounding))
        return true;

    /* Otherwise the flag is needed if the option would have another value without it. */
    const double value = source->explanation->options[option];
    if (option == RMS_AXIS) return value != -1 || value != default_axis(source);
    if (uses_model(source)) return value != source->stated->options[option];
    return value != rms_args_defaults().options[option];
}

/* An explanation has an axis or a channel axis, and counts it from the end. */
static void add_option(word_sink *sink, const reproduction *source, int option) {
    const char *flag = option_flag(option).name;
    const double value = source->explanation->options[option];
    switch (rms_options[option].type) {
    case RMS_AS_NUMBER: add_number(sink, flag, value); break;
    case RMS_AS_AXIS:
        if (!isnan(value)) add_number(sink, flag, value);
        break;
    case RMS_AS_ONE_AXIS:
        if (value != 0)
            add_number(sink, flag, value + rms_tensor_shape(source->stated->tensors[RMS_X]).rank);
        break;
    case RMS_AS_FACTOR:
    case RMS_AS_COUNT: add_number(sink, flag, value == 0 ? 1 : value); break;
    case RMS_AS_CHOICE: add_flag_words(sink, flag, rms_options[option].choices[(int)value]); break;
    case RMS_AS_BOOL:
        if (value != 0) add_flag_words(sink, flag, NULL);
        break;
    case RMS_AS_DTYPE:
        if (value != 0) {
            add_flag_words(sink, flag, rms_dtype_name((rms_dtype)value));
        } else if (option == RMS_EARLY_ROUNDING) {
            add_flag_words(sink, "rounding", "once");
        }
        break;
    }
}

static bool dtype_changed(const reproduction *source, rms_role role) {
    return source->explanation->dtypes[role] != source->stated->dtypes[role];
}

static bool converts_inputs(const reproduction *source) {
    return source->line->call.input_dtype || dtype_changed(source, RMS_X);
}

static void add_input_dtypes(word_sink *sink, const reproduction *source) {
    const rms_dtype *dtypes = source->explanation->dtypes;
    if (converts_inputs(source)) add_flag_words(sink, "input-dtype", rms_dtype_name(dtypes[RMS_X]));
    const bool converts_weight =
        source->line->call.weight_dtype || dtype_changed(source, RMS_WEIGHT);
    if (converts_weight && uses_operand(source, RMS_WEIGHT))
        add_flag_words(sink, "weight-dtype", rms_dtype_name(dtypes[RMS_WEIGHT]));
    /* --weight-dtype would convert the bias too. */
    const bool converts_bias =
        converts_weight || source->line->call.bias_dtype || dtype_changed(source, RMS_BIAS);
    if (converts_bias && uses_operand(source, RMS_BIAS))
        add_flag_words(sink, "bias-dtype", rms_dtype_name(dtypes[RMS_BIAS]));
}

/* --output-dtype is y's in forward and dx's in backward. It defaults to X's dtype, unless a model's
 * convention has a rule of its own. */
static void add_main_output_dtype(word_sink *sink, const reproduction *source) {
    const rms_dtype *dtypes = source->explanation->dtypes;
    const rms_dtype dtype = dtypes[is_backward(source) ? RMS_DX : RMS_Y];
    const bool was_given = source->line->call.output_dtypes[RMS_Y] != RMS_DTYPE_NONE;
    if (dtype && (was_given || dtype != dtypes[RMS_X] || uses_model(source)))
        add_flag_words(sink, role_flag(RMS_Y).name, rms_dtype_name(dtype));
}

/* The defaults of the other outputs follow the inputs' dtypes, so they may move if those do. */
static void add_other_output_dtypes(word_sink *sink, const reproduction *source) {
    EACH_OUTPUT (r) {
        if (r == RMS_Y || !role_flag(r).name || !uses_operand(source, r)) continue;
        if (!is_backward(source) && !takes_role(RMS_FORWARD, r)) continue;
        const bool was_given = source->line->call.output_dtypes[r] != RMS_DTYPE_NONE;
        if (was_given || dtype_changed(source, r) || converts_inputs(source))
            add_flag_words(sink, role_flag(r).name, rms_dtype_name(source->explanation->dtypes[r]));
    }
}

static void add_all_flags(word_sink *sink, const reproduction *source) {
    add_files(sink, source);
    EACH_OPTION (o) {
        if (needs_option_flag(source, o)) add_option(sink, source, o);
    }
    add_input_dtypes(sink, source);
    add_main_output_dtype(sink, source);
    add_other_output_dtypes(sink, source);
}

void print_reproduction(const reproduction *source) {
    word_sink sink = {.is_json = false};
    printf("rmsnorm %s", is_backward(source) ? "backward" : "forward");
    add_word(&sink, source->line->call.files[RMS_X]);
    add_all_flags(&sink, source);
    puts(" -o OUT.safetensors");
}

json_t *reproduction_json(const reproduction *source) {
    word_sink sink = {.is_json = true, .array = json_array()};
    add_all_flags(&sink, source);
    return sink.array;
}
