/* --raw-dtype and --raw-shape, which describe files that do not say what they hold.
 * cli/input/raw_file.h applies them. */
#ifndef CLI_OPTIONS_RAW_FLAGS_H
#define CLI_OPTIONS_RAW_FLAGS_H

#include <rmsnorm/args.h>

#include "cli/options/flag.h"

/* This leaves room to give each of the two flags once for each operand's file. */
enum { MAX_RAW_FLAGS = RMS_ROLES };

typedef struct raw_flags {
    const char *dtypes[MAX_RAW_FLAGS];      /* as typed: T, or FILE=T */
    const char *shape_texts[MAX_RAW_FLAGS]; /* as typed: A,B or FILE=A,B */
    rms_shape shapes[MAX_RAW_FLAGS];        /* those, parsed */
    int dtype_count, shape_count;
    rms_shape shape; /* the last one that names no file; its rank is 0 if there is none */
} raw_flags;

void add_raw_flags(flag_list *list);

/* Records one of those flags. Start from zeros. */
void record_raw_flag(raw_flags *flags, const flag_info *flag, const char *text);

/* The T of the first --raw-dtype FILE=T whose FILE is spelled as `path` is, or RMS_DTYPE_NONE. */
rms_dtype raw_dtype_naming(const raw_flags *flags, const char *path);

/* That dtype, or else the last one that names no file, or else RMS_DTYPE_NONE. */
rms_dtype raw_dtype_for(const raw_flags *flags, const char *path);

/* These do the same for --raw-shape, and return NULL if there is none. */
const rms_shape *raw_shape_naming(const raw_flags *flags, const char *path);
const rms_shape *raw_shape_for(const raw_flags *flags, const char *path);

#endif
