#include "cli/options/raw_flags.h"

#include <rmsnorm/runtime.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options/groups.h"
#include "cli/options/values.h"

enum { KEY_RAW_DTYPE = FIRST_LONG_KEY, KEY_RAW_SHAPE };

static void record_dtype(const struct argp_state *state, const char *text) {
    raw_flags *flags = state->input;
    const char *equals = strrchr(text, '=');
    (void)parse_dtype(state, "raw-dtype", equals ? equals + 1 : text);
    if (flags->dtype_count == MAX_RAW_DTYPES)
        usage_error(state, "--raw-dtype can be given at most %d times", MAX_RAW_DTYPES);
    flags->dtypes[flags->dtype_count++] = text;
}

/* Takes positive sizes, with a comma or an x between them. */
static rms_shape parse_shape(const struct argp_state *state, const char *text) {
    rms_shape shape = {0};
    const char *next = text;
    while (shape.rank < RMS_MAX_RANK) {
        char *end;
        const int64_t size = strtoll(next, &end, 10);
        if (size < 1) break;
        shape.dims[shape.rank++] = size;
        if (*end == '\0') return shape;
        if (*end != ',' && *end != 'x') break;
        next = end + 1;
    }
    usage_error(state, "--raw-shape takes up to %d sizes, such as 64,4096, not '%s'", RMS_MAX_RANK,
                text);
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    raw_flags *flags = state->input;
    switch (key) {
    case KEY_RAW_DTYPE: record_dtype(state, text); return 0;
    case KEY_RAW_SHAPE:
        flags->shape_text = text;
        flags->shape = parse_shape(state, text);
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option flag_list[] = {
    {.doc = "Files that do not say what they hold:", .group = RAW_GROUP},
    {"raw-dtype", KEY_RAW_DTYPE, "[FILE=]T",
     .doc = "The dtype of raw files and of untyped .npy arrays, or of FILE alone"},
    {"raw-shape", KEY_RAW_SHAPE, "A,B,...",
     .doc = "The shape of raw files; a weight has its last dimensions"},
    {0},
};

const struct argp raw_flags_parser = {.options = flag_list, .parser = parse_flag};

rms_dtype raw_dtype_naming(const raw_flags *flags, const char *path) {
    const size_t length = strlen(path);
    for (int i = 0; i < flags->dtype_count; i++) {
        const char *text = flags->dtypes[i];
        if (strncmp(text, path, length) == 0 && strrchr(text, '=') == text + length)
            return rms_dtype_named(text + length + 1);
    }
    return RMS_DTYPE_NONE;
}

rms_dtype raw_dtype_for(const raw_flags *flags, const char *path) {
    const rms_dtype own = raw_dtype_naming(flags, path);
    if (own) return own;
    for (int i = flags->dtype_count - 1; i >= 0; i--) {
        if (!strchr(flags->dtypes[i], '=')) return rms_dtype_named(flags->dtypes[i]);
    }
    return RMS_DTYPE_NONE;
}
