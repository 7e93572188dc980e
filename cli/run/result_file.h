/* The file that `forward` or `backward` writes. It takes each output a box at a time, in any order
 * and in bounded memory, and it appears whole or not at all.
 *
 * The file library takes a tensor only from front to back. A box that comes in that order goes
 * straight to it. From the first one that does not, as with a channel axis, that output goes into a
 * spill, and is copied from there at the end. */
#ifndef CLI_RUN_RESULT_FILE_H
#define CLI_RUN_RESULT_FILE_H

#include <rmsnorm/dict.h>
#include <stdio.h>

#include "cli/input/box.h"
#include "cli/input/input_call.h"

typedef struct result_tensor {
    const rms_tensor *outline; /* NULL for a role that the file lacks */
    int64_t received, saved;   /* numbers of elements; the second counts `next` too */
    rms_tensor *next;          /* what the file library gets next, or NULL */
    FILE *spill;               /* NULL while the boxes come in order */
    rms_tensor *buffer;        /* for what is read from the spill */
} result_tensor;

/* Zero it before opening, and close it even if opening fails. */
typedef struct result_file {
    const char *path;
    rms_dict *outlines; /* by their saved names, in the order of their roles */
    result_tensor tensors[RMS_ROLES];
} result_file;

/* Refuses a path that could not take the call's outputs. It writes nothing. */
rms_status result_file_open(const char *path, const input_call *call, rms_direction direction,
                            result_file *file);

/* Computes more of the outputs, and puts at most one box of each. */
typedef rms_status (*result_step)(void *user);

/* Calls `step` at least once, and then until every element has been put. */
rms_status result_file_write(result_file *file, result_step step, void *user);

/* For a step. `whole` is the output's shape in the call, and `values` must last until the next
 * step. */
rms_status result_file_put(result_file *file, rms_role output, rms_shape whole, tensor_box box,
                           const rms_tensor *values);

void result_file_close(result_file *file);

#endif
