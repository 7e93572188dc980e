/* Opens the file behind a tensor argument, which is FILE or FILE:NAME.
 *
 * No file that the command is going to write can be opened here, under any of its names. That is
 * what keeps a command from replacing one of its own inputs. */
#ifndef CLI_INPUT_INPUT_FILE_H
#define CLI_INPUT_INPUT_FILE_H

#include <limits.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>

#include "cli/options/command_line.h"

/* What is known about the shape of the tensor that is wanted. It decides how far a raw file can be
 * trusted: see cli/input/raw_file.h. */
typedef enum shape_knowledge {
    SHAPE_UNKNOWN,        /* nothing else fixes it, as with X */
    SHAPE_SOME_LAST_AXES, /* it is X's last dimensions, and says how many of them form a row */
    SHAPE_CHECKED_LATER   /* the call will refuse a wrong one */
} shape_knowledge;

typedef struct input_file {
    rms_file *file;          /* the caller releases it, even if opening fails */
    const char *tensor_name; /* the NAME, which points into the argument; or NULL */
    bool may_be_bf16;        /* its array cannot be loaded, but could be with --raw-dtype bf16 */
} input_file;

rms_status input_file_open(const char *argument, const command_line *line, shape_knowledge shape,
                           input_file *input);

/* Fails if the command's output would replace this file. */
rms_status require_not_output(const char *path, const command_line *line);

/* Stores the FILE of an argument in `path`, and returns its NAME or NULL. Both may hold colons, so
 * the files that exist decide where the path ends. */
const char *split_tensor_argument(const char *argument, char path[PATH_MAX]);

/* rms_model_open, with advice for a user who gave the name of a model on a hub. */
rms_status open_model(const char *path, rms_model **model);

#endif
