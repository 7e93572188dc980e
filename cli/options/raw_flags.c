#include "cli/options/raw_flags.h"

#include <rmsnorm/runtime.h>
#include <string.h>

#include "cli/options/usage_error.h"
#include "cli/options/values.h"

enum { KEY_RAW_DTYPE, KEY_RAW_SHAPE };

/* What follows the FILE= of a flag, or all of it if it names no file. */
static const char *value_in(const char *text) {
    const char *equals = strrchr(text, '=');
    return equals ? equals + 1 : text;
}

static bool names_file(const char *text, const char *path) {
    const size_t length = strlen(path);
    return strncmp(text, path, length) == 0 && strrchr(text, '=') == text + length;
}

static void record_dtype(raw_flags *flags, const char *text) {
    (void)parse_dtype("raw-dtype", value_in(text));
    if (flags->dtype_count == MAX_RAW_FLAGS)
        usage_error("--raw-dtype can be given at most %d times", MAX_RAW_FLAGS);
    flags->dtypes[flags->dtype_count++] = text;
}

static rms_shape parse_raw_shape(const char *text) {
    rms_shape shape;
    if (read_shape(text, ",x", &shape)) return shape;
    usage_error("--raw-shape takes up to %d sizes, such as 64,4096, not '%s'", RMS_MAX_RANK, text);
}

static void record_shape(raw_flags *flags, const char *text) {
    const rms_shape shape = parse_raw_shape(value_in(text));
    if (flags->shape_count == MAX_RAW_FLAGS)
        usage_error("--raw-shape can be given at most %d times", MAX_RAW_FLAGS);
    flags->shape_texts[flags->shape_count] = text;
    flags->shapes[flags->shape_count++] = shape;
    if (value_in(text) == text) flags->shape = shape;
}

void add_raw_flags(flag_list *list) {
    static const flag_info table[] = {
        {"raw-dtype", KEY_RAW_DTYPE, VALUE_FILE_DTYPE, "[FILE=]T", .section = SECTION_RAW,
         .help = "The dtype of raw files, and of .npy arrays that hold bf16 as untyped data or as "
                 "integers"},
        {"raw-shape", KEY_RAW_SHAPE, VALUE_NUMBERS, "[FILE=]A,B,...", .section = SECTION_RAW,
         .help = "The shape of raw files. A raw weight or bias is one row of that shape"},
        {0},
    };
    add_flags(list, table);
}

void record_raw_flag(raw_flags *flags, const flag_info *flag, const char *text) {
    if (flag->key == KEY_RAW_DTYPE) {
        record_dtype(flags, text);
    } else {
        record_shape(flags, text);
    }
}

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
