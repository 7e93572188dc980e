#include "cli/options/raw_flags.h"

#include <rmsnorm/runtime.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options/groups.h"
#include "cli/options/values.h"

enum { KEY_RAW_DTYPE = FIRST_LONG_KEY, KEY_RAW_SHAPE };

/* What follows the FILE= of a flag, or all of it if it names no file. */
static const char *value_in(const char *text) {
    const char *equals = strrchr(text, '=');
    return equals ? equals + 1 : text;
}

static bool names_file(const char *text, const char *path) {
    const size_t length = strlen(path);
    return strncmp(text, path, length) == 0 && strrchr(text, '=') == text + length;
}

static void record_dtype(const struct argp_state *state, const char *text) {
    raw_flags *flags = state->input;
    (void)parse_dtype(state, "raw-dtype", value_in(text));
    if (flags->dtype_count == MAX_RAW_FLAGS)
        usage_error(state, "--raw-dtype can be given at most %d times", MAX_RAW_FLAGS);
    flags->dtypes[flags->dtype_count++] = text;
}

/* Takes positive sizes, with a comma or an x between them. */
static rms_shape parse_raw_shape(const struct argp_state *state, const char *text) {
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

static void record_shape(const struct argp_state *state, const char *text) {
    raw_flags *flags = state->input;
    const rms_shape shape = parse_raw_shape(state, value_in(text));
    if (flags->shape_count == MAX_RAW_FLAGS)
        usage_error(state, "--raw-shape can be given at most %d times", MAX_RAW_FLAGS);
    flags->shape_texts[flags->shape_count] = text;
    flags->shapes[flags->shape_count++] = shape;
    if (value_in(text) == text) flags->shape = shape;
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    switch (key) {
    case KEY_RAW_DTYPE: record_dtype(state, text); return 0;
    case KEY_RAW_SHAPE: record_shape(state, text); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option flag_list[] = {
    {.doc = "Files that do not say what they hold:", .group = RAW_GROUP},
    {"raw-dtype", KEY_RAW_DTYPE, "[FILE=]T",
     .doc = "The dtype of raw files and of untyped .npy arrays, or of FILE alone"},
    {"raw-shape", KEY_RAW_SHAPE, "[FILE=]A,B,...",
     .doc = "The shape of raw files, of which a weight has one row, or of FILE alone"},
    {0},
};

const struct argp raw_flags_parser = {.options = flag_list, .parser = parse_flag};

rms_dtype raw_dtype_naming(const raw_flags *flags, const char *path) {
    for (int i = 0; i < flags->dtype_count; i++) {
        if (names_file(flags->dtypes[i], path)) return rms_dtype_named(value_in(flags->dtypes[i]));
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

const rms_shape *raw_shape_naming(const raw_flags *flags, const char *path) {
    for (int i = 0; i < flags->shape_count; i++) {
        if (names_file(flags->shape_texts[i], path)) return &flags->shapes[i];
    }
    return NULL;
}

const rms_shape *raw_shape_for(const raw_flags *flags, const char *path) {
    const rms_shape *own = raw_shape_naming(flags, path);
    if (own) return own;
    return flags->shape.rank > 0 ? &flags->shape : NULL;
}
