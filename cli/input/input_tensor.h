/* A tensor in a file, which is read in pieces as they are needed, so that it may be larger than the
 * memory.
 *
 * Until then an *outline* takes its place: a tensor with the right device, dtype and shape, but
 * with the memory of one element. Calls are checked and resolved on outlines, before any data is
 * read. */
#ifndef CLI_INPUT_INPUT_TENSOR_H
#define CLI_INPUT_INPUT_TENSOR_H

#include <rmsnorm/io.h>

#include "cli/input/box.h"
#include "cli/input/input_file.h"

/* Zero it before opening, and close it even if opening fails. */
typedef struct input_tensor {
    const rms_file *file;
    rms_file *owned_file; /* the same file if closing must release it, and otherwise NULL */
    const rms_file_entry *entry;
    rms_tensor *outline; /* NULL for an input that is not open */
    rms_tensor *whole;   /* all of its values, once they are held; it has the outline's shape */
} input_tensor;

rms_status make_outline(rms_device *device, rms_dtype dtype, rms_shape shape, rms_tensor **outline);

/* Opens a tensor of an open file, which must outlive it. A NULL name means the file's only tensor.
 * Pieces will be on `device` and converted to `dtype`, where RMS_DTYPE_NONE keeps the stored one.
 */
rms_status input_tensor_find(const input_file *source, const char *name, rms_device *device,
                             rms_dtype dtype, input_tensor *input);

/* The same for an argument, FILE or FILE:NAME. It opens the file as input_file_open does. */
rms_status input_tensor_open(const char *argument, const command_line *line, shape_knowledge shape,
                             rms_device *device, rms_dtype dtype, input_tensor *input);

void input_tensor_close(input_tensor *input);

/* Gives the outline this shape, if the two differ only by ones and by flattened dimensions. Any
 * other shape changes nothing, and is left for the library to refuse. Call it before
 * input_tensor_hold. */
rms_status input_tensor_adopt_shape(input_tensor *input, rms_shape shape);

/* Reads all the values into `whole`, unless that was done before. Later pieces are views of it. */
rms_status input_tensor_hold(input_tensor *input);

/* Does an rms_reader's work for an array of inputs, one of which must have the outline. A tensor
 * that is stored in Fortran order is held whole by its first read. */
rms_status input_tensor_read(input_tensor *inputs, const rms_tensor *outline, int64_t first,
                             rms_shape shape, rms_tensor **piece);

/* Gives a new reference to a box of the outline. Unless the tensor is held, its values lie in
 * `buffer`, as for box_allocate. */
rms_status input_tensor_read_box(input_tensor *input, tensor_box box, rms_tensor **buffer,
                                 rms_tensor **piece);

/* If `status` says that a device lacks a stored dtype, adds the flags that convert to the message.
 * Returns `status`. */
rms_status suggest_conversion(rms_status status);

#endif
