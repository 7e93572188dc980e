/* Where the rows of an operand lie in its tensor, and which of them each row of x uses.
 *
 * Whatever its rank is, a tensor is taken for an array of [images, width, pixels], in which a row
 * is the elements that share an image and a pixel. Without a channel axis, there is one pixel. Rows
 * are numbered as if the channel axis had been moved to the end. */
#ifndef CHECK_EXPLAIN_LAYOUT_H
#define CHECK_EXPLAIN_LAYOUT_H

#include "common/call.h"

typedef struct operand_layout {
    int64_t rows, width, pixels;
    /* The axes that count x's rows, and those of them that this operand is broadcast over. */
    rms_shape outer;
    axis_set broadcast_axes;
} operand_layout;

/* For any role of a resolved call. An output has the layout of the input that it is like. */
operand_layout layout_of(const norm_call *call, const call_shape *shape, rms_role role);

/* The row-major index of an element in the tensor. */
static inline int64_t element_index(const operand_layout *layout, int64_t row, int64_t column) {
    const int64_t image = row / layout->pixels, pixel = row % layout->pixels;
    return (image * layout->width + column) * layout->pixels + pixel;
}

typedef struct row_use {
    int64_t row;           /* of the operand */
    int64_t earlier_users; /* how many earlier rows of x use that row too */
} row_use;

row_use use_by_row_of_x(const operand_layout *layout, int64_t x_row);

/* The first row of x that uses this row of the operand. It rises with `row`. */
int64_t first_user_of(const operand_layout *layout, int64_t row);

#endif
