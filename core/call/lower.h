/* Lowering turns a norm_call into the rms_call that a backend gets.
 *
 * It makes every check that a backend is spared: the shapes, that all tensors are on one device and
 * have values, that outputs do not overlap, and that the device declares each feature in use. It
 * then fills in all of the rms_call but the operands' strides and buffers, which packing.h adds. */
#ifndef CORE_CALL_LOWER_H
#define CORE_CALL_LOWER_H

#include "common/call.h"
#include "core/tensor/tensor.h"

typedef struct operand {
    rms_role role;
    bool is_output;
    axis_set broadcast_axes; /* the leading axes of x that it repeats along, or is summed over */
    const rms_tensor *tensor;
    const layout *elements;  /* the tensor's own layout, or else `view` */
    rms_operand for_backend; /* the rms_call points here */
    bool needs_copy;         /* the backend gets a packed copy in the scratch */
    layout view;             /* the piece that is being run, with its axes in the call's order */
} operand;

/* Backward takes this many, and forward fewer. */
#define COUNT_BACKWARD(role, field, forward, backward, ...) +(backward) /* NOLINT: it is a sum */
enum { MOST_OPERANDS = 0 RMS_OPERAND_LIST(COUNT_BACKWARD) };
#undef COUNT_BACKWARD

typedef struct lowered_call {
    rms_call for_backend;
    rms_device *device;
    call_shape shape;
    /* One of the reduced outputs, or NULL. If there are two, passes.h has seen to it that they sum
     * the same rows. */
    const operand *reduced;
    /* If the call is reordered, `axis_order` has x's real axis for each axis that the operands'
     * views and broadcast_axes mean: see axes.h. */
    bool is_reordered;
    int32_t axis_order[RMS_MAX_RANK];
    bool packs_repeated_rows; /* see packing_plan */
    /* The operands that the call has and its direction takes. x is the first. */
    operand operands[MOST_OPERANDS];
    operand *end_of_operands;
} lowered_call;

#define EACH_OPERAND(each, lowered)                                                                \
    for (__typeof__ (&(lowered)->operands[0])(each) = (lowered)->operands;                         \
         (each) != (lowered)->end_of_operands; (each)++)

/* `lowered` points into itself, so it must stay where it is. */
rms_status lower_call(const norm_call *call, lowered_call *lowered);

/* The operand's own axis for an axis of x that it is not broadcast over. As in NumPy, shapes line
 * up at their ends. */
static inline int32_t own_axis(const lowered_call *lowered, const operand *each, int32_t x_axis) {
    return x_axis - (rank_of_x(&lowered->shape) - each->elements->shape.rank);
}

#endif
