/* A *box* is a part of a tensor that has a range of each axis, as x[2:3, :, 16:32] has.
 *
 * In a packed tensor, and so in a file, a box lies in *runs*: equally long stretches of adjacent
 * elements. Rows along the last axes make one run. Rows along a channel axis make one for each
 * channel. */
#ifndef CLI_INPUT_BOX_H
#define CLI_INPUT_BOX_H

#include <rmsnorm/tensor.h>

typedef struct tensor_box {
    int64_t start[RMS_MAX_RANK];
    rms_shape shape;
} tensor_box;

static inline tensor_box whole_box(rms_shape shape) { return (tensor_box){.shape = shape}; }

int64_t box_count(tensor_box box);

/* The part of an operand that goes with a box of X. The operand may be broadcast, or flat. */
tensor_box box_of_operand(tensor_box of_x, rms_shape operand);

/* The same elements, as a box of a tensor that holds only `outer`. */
tensor_box box_within(tensor_box box, tensor_box outer);

/* These two take the shape of the whole tensor, and a box that is not empty. The second gives the
 * row-major index in that tensor of the box's element number `element`. */
int64_t box_run_length(tensor_box box, rms_shape whole);
int64_t box_index_in_whole(tensor_box box, rms_shape whole, int64_t element);

rms_status box_view(const rms_tensor *whole, tensor_box box, rms_tensor **view);

/* Gives packed memory for a box, as a view of `*buffer`. That starts as NULL, and is replaced only
 * if it is too small or has another dtype. New memory for each box would fragment the heap. */
rms_status box_allocate(rms_device *device, rms_dtype dtype, tensor_box box, rms_tensor **buffer,
                        rms_tensor **view);

#endif
