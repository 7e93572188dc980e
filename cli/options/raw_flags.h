/* --raw-dtype and --raw-shape, which describe files that do not say what they hold.
 * cli/input/raw_file.h applies them. */
#ifndef CLI_OPTIONS_RAW_FLAGS_H
#define CLI_OPTIONS_RAW_FLAGS_H

#include <argp.h>
#include <rmsnorm/args.h>

/* This leaves room for one --raw-dtype for each operand's file. */
enum { MAX_RAW_DTYPES = RMS_ROLES };

typedef struct raw_flags {
    const char *dtypes[MAX_RAW_DTYPES]; /* as typed: T, or FILE=T */
    int dtype_count;
    const char *shape_text; /* as typed; NULL without --raw-shape */
    rms_shape shape;
} raw_flags;

/* Its input is a zeroed raw_flags. */
extern const struct argp raw_flags_parser;

/* The T of the first --raw-dtype FILE=T whose FILE is spelled as `path` is, or RMS_DTYPE_NONE. */
rms_dtype raw_dtype_naming(const raw_flags *flags, const char *path);

/* That dtype, or else the last one that names no file, or else RMS_DTYPE_NONE. */
rms_dtype raw_dtype_for(const raw_flags *flags, const char *path);

#endif
